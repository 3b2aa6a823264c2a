//! The threads on which an engine computes.

use llama_cpp_sys_2 as sys;

use super::{LlamaError, hook::Threads, init::init};

pub(crate) struct ThreadPool {
    pub(super) threads: Threads,
    pub(super) count: i32,
}

impl ThreadPool {
    /// The calling thread is one of them. They run on `cpus`, or anywhere if it is empty.
    pub(crate) fn new(count: usize, cpus: &[usize]) -> Result<Self, LlamaError> {
        init()?;
        // SAFETY: the CPU's backend is loaded.
        Ok(Self { threads: unsafe { Threads::new(count, cpus) }?, count: count as i32 })
    }

    /// ggml's own threads, which compute when none of our kernels is selected.
    pub(super) fn ggml(&self) -> *mut sys::ggml_threadpool {
        self.threads.ggml.as_ptr()
    }
}
