//! What the hook's callbacks read. ggml passes them no state of ours, so it belongs to the whole process.

use std::{
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicPtr, Ordering},
    },
};

use snapserve_kernels::Isa;

/// The address of the buffer type that holds packed weights.
pub(super) static BUFFER_TYPE: OnceLock<usize> = OnceLock::new();
/// It is null or leaked. It is read for every node, so that takes no lock.
static SELECTION: AtomicPtr<Isa> = AtomicPtr::new(ptr::null_mut());

/// Whether ggml could be hooked. A CPU module from another build may lack what that needs.
pub(crate) fn is_installed() -> bool {
    BUFFER_TYPE.get().is_some()
}

/// Has our kernels take the place of ggml's, with this instruction set. Weights are packed for the one that
/// they are loaded under, and compute nonsense under another.
pub(crate) fn select_kernels(isa: Option<Isa>) {
    SELECTION.store(isa.map_or(ptr::null_mut(), |isa| Box::into_raw(isa.into())), Ordering::Release);
}

pub(super) fn selection() -> Option<Isa> {
    // SAFETY: no selection is ever freed.
    unsafe { SELECTION.load(Ordering::Acquire).as_ref() }.copied()
}
