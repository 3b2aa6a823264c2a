//! What the hook's callbacks read. ggml passes them no state of ours, so it belongs to the whole process.

use std::{
    ptr,
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicPtr, Ordering},
    },
};

use snapserve_kernels::Isa;

/// The address of the buffer type that holds packed weights.
pub(super) static BUFFER_TYPE: OnceLock<usize> = OnceLock::new();
/// It is null or leaked. It is read for every node, so that takes no lock.
static SELECTION: AtomicPtr<Isa> = AtomicPtr::new(ptr::null_mut());
/// Whether attention to a cache has ever been computed by ggml's kernels, and by ours.
static HAS_ATTENDED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];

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

pub(super) fn note_attention(is_ours: bool) {
    HAS_ATTENDED[usize::from(is_ours)].store(true, Ordering::Relaxed);
}

/// Whether our kernels have computed all the attention that the CPU has. They read only the cells of a token's
/// own sequence.
pub(crate) fn computes_all_attention() -> bool {
    HAS_ATTENDED.each_ref().map(|flag| flag.load(Ordering::Relaxed)) == [false, true]
}
