//! Tells the hook which threads compute a graph, and for which context. ggml passes it neither.

use std::{cell::Cell, ptr};

use llama_cpp_sys_2 as sys;

use super::{shortlist::OutputLayer, threads::Threads};

thread_local! {
    /// The argument of the call of [`computing`] that this thread is in.
    static COMPUTATION: Cell<*const Computation<'static>> = const { Cell::new(ptr::null()) };
}

/// What the graphs of one call of llama.cpp's are computed with.
#[derive(Clone, Copy)]
pub(in crate::worker::llama) struct Computation<'a> {
    pub threads: &'a Threads,
    /// The context whose cache attention reads, or null.
    pub context: *const sys::llama_context,
    /// The output layer, if only the highest of each row of logits is wanted.
    pub shortlisted: Option<&'a OutputLayer>,
    /// Whether all of ggml's matmuls are to be [exact](super::exact).
    pub is_exact: bool,
}

impl<'a> Computation<'a> {
    pub(in crate::worker::llama) fn on(threads: &'a Threads) -> Self {
        Self { threads, context: ptr::null(), shortlisted: None, is_exact: false }
    }
}

/// Wraps every call that has ggml compute.
///
/// # Safety
///
/// Any context is alive during the call.
pub(in crate::worker::llama) unsafe fn computing<T>(
    computation: &Computation,
    compute: impl FnOnce() -> T,
) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            COMPUTATION.set(ptr::null());
        }
    }
    let _leave = Leave;
    COMPUTATION.set(ptr::from_ref(computation).cast());
    compute()
}

/// Lends the argument of [`computing`]. A graph that llama.cpp computes at another time gets one thread.
pub(super) fn with_computation(user: impl FnOnce(&Computation)) {
    // SAFETY: it outlives the call of `computing`. Callbacks come from a backend that is loaded.
    unsafe {
        match COMPUTATION.get().as_ref() {
            Some(computation) => user(computation),
            None => user(&Computation::on(&Threads::new(1, &[]).expect("it starts no thread"))),
        }
    }
}
