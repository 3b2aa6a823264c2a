//! What the hook's callbacks read. ggml passes them no state of ours, so it belongs to the whole process.

use std::{
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicPtr, Ordering},
    },
};

use snapserve_kernels::{Isa, Kernel};

/// The kernels that take the place of ggml's.
#[derive(Debug, Clone)]
pub(crate) struct Selection {
    pub isa: Isa,
    pub kernels: Vec<Kernel>,
}

impl Selection {
    pub(crate) fn all(isa: Isa) -> Self {
        Self { isa, kernels: Kernel::all(isa) }
    }
}

/// The address of the buffer type that holds packed weights.
pub(super) static BUFFER_TYPE: OnceLock<usize> = OnceLock::new();
/// It is null or leaked. It is read for every node, so that takes no lock.
static SELECTION: AtomicPtr<Selection> = AtomicPtr::new(ptr::null_mut());

/// Whether ggml could be hooked. A CPU module from another build may lack what that needs.
pub(crate) fn is_installed() -> bool {
    BUFFER_TYPE.get().is_some()
}

/// Weights are packed for the selection that they are loaded under, and compute nonsense under another.
pub(crate) fn select_kernels(selection: Option<Selection>) {
    SELECTION.store(
        selection.map_or(ptr::null_mut(), |selection| Box::into_raw(selection.into())),
        Ordering::Release,
    );
}

pub(super) fn selection() -> Option<&'static Selection> {
    // SAFETY: no selection is ever freed.
    unsafe { SELECTION.load(Ordering::Acquire).as_ref() }
}
