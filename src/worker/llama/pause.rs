//! Lets a long computation stop for a while between two of its operations.

use std::{cell::Cell, ffi::c_void, ptr::NonNull};

use llama_cpp_sys_2 as sys;

/// It may block. It gives whether the result is still wanted.
type Pause<'a> = dyn FnMut() -> bool + 'a;

thread_local! {
    /// The argument of the call of [`with_pauses`] that this thread is in.
    static PAUSE: Cell<Option<NonNull<Pause<'static>>>> = const { Cell::new(None) };
}

/// Has `pause` called between the large operations of what our kernels or a projector compute within `compute`.
/// Once it gives false, a projector leaves its result unfinished.
pub(crate) fn with_pauses<T>(pause: &mut Pause, compute: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            PAUSE.set(None);
        }
    }
    let _leave = Leave;
    // SAFETY: only the lifetime changes, and the pointer is removed before this returns.
    PAUSE.set(Some(unsafe { std::mem::transmute::<NonNull<Pause>, NonNull<Pause<'static>>>(pause.into()) }));
    compute()
}

/// Gives whether the result is still wanted.
pub(super) fn pause() -> bool {
    let Some(mut pause) = PAUSE.take() else { return true };
    // SAFETY: it outlives the call of `with_pauses`, and nothing else can reach it until it is put back.
    let is_wanted = unsafe { pause.as_mut() }();
    PAUSE.set(Some(pause));
    is_wanted
}

/// For ggml's scheduler, on any device. That first asks of each node whether to stop after it, and calls again
/// when it has computed such a node. Attention and the sums that end a block leave fused operations whole.
pub(super) unsafe extern "C" fn between_nodes(
    node: *mut sys::ggml_tensor,
    asks: bool,
    _: *mut c_void,
) -> bool {
    // SAFETY: ggml passes a node of the graph that it computes.
    let op = unsafe { (*node).op };
    if asks { matches!(op, sys::GGML_OP_FLASH_ATTN_EXT | sys::GGML_OP_ADD) } else { pause() }
}
