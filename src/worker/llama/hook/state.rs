//! What the hook's callbacks read. ggml passes them no state of ours, so it belongs to the whole process.

use std::{
    ptr,
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicPtr, AtomicUsize, Ordering},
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
/// It is null or leaked. Every thread of the pool reads it for every operation, so that takes no lock.
static SELECTION: AtomicPtr<Selection> = AtomicPtr::new(ptr::null_mut());
static TAIL: AtomicUsize = AtomicUsize::new(0);
/// Held while a graph is computed. The threads of a pool would race if either value above changed meanwhile.
static COMPUTING: Mutex<()> = Mutex::new(());

/// Whether ggml could be hooked: the dynamic build for Windows cannot.
pub(crate) fn is_installed() -> bool {
    BUFFER_TYPE.get().is_some()
}

/// Weights are packed for the selection that they are loaded under, and compute nonsense under another.
pub(crate) fn select_kernels(selection: Option<Selection>) {
    let leaked = selection.map_or(ptr::null_mut(), |selection| Box::into_raw(selection.into()));
    computing(0, || SELECTION.store(leaked, Ordering::Release));
}

/// Wraps every call that has ggml compute. The last `tail` tokens of each sequence in the batch are
/// rounded as if each came alone.
pub(crate) fn computing<T>(tail: usize, compute: impl FnOnce() -> T) -> T {
    let _guard = COMPUTING.lock().unwrap_or_else(PoisonError::into_inner);
    TAIL.store(tail, Ordering::Relaxed);
    compute()
}

pub(super) fn tail() -> usize {
    TAIL.load(Ordering::Relaxed)
}

pub(super) fn selection() -> Option<&'static Selection> {
    // SAFETY: no selection is ever freed.
    unsafe { SELECTION.load(Ordering::Acquire).as_ref() }
}
