//! One of ggml's own pools of threads. Without one, ggml starts and joins its threads for every graph.

use std::ptr::NonNull;

use llama_cpp_sys_2 as sys;

use super::{LlamaError, cpu, log};

type New = unsafe extern "C" fn(*mut sys::ggml_threadpool_params) -> *mut sys::ggml_threadpool;
type Free = unsafe extern "C" fn(*mut sys::ggml_threadpool);

pub(super) struct GgmlPool {
    raw: NonNull<sys::ggml_threadpool>,
    free: Free,
}

impl GgmlPool {
    /// The calling thread is one of the `threads`. They run on `cpus`, or anywhere if it is empty.
    ///
    /// # Safety
    ///
    /// The CPU's backend is loaded.
    pub(super) unsafe fn new(threads: usize, cpus: &[usize]) -> Result<Self, LlamaError> {
        // SAFETY: by the contract. The types are those of ggml-cpu.h.
        let (new, free): (New, Free) = unsafe {
            let registry = cpu::registry();
            (
                cpu::function(registry, c"ggml_threadpool_new")?,
                cpu::function(registry, c"ggml_threadpool_free")?,
            )
        };
        // SAFETY: a plain constructor.
        let mut params = unsafe { sys::ggml_threadpool_params_default(threads as i32) };
        // Threads sleep between graphs: spinning would take the cores from the server, its clients
        // and the engine that holds the device lock.
        params.poll = 0;
        for (cpu, allowed) in params.cpumask.iter_mut().enumerate() {
            *allowed = cpus.contains(&cpu);
        }
        // SAFETY: `params` is initialised, and is only read during the call.
        let raw = log::explained(|| NonNull::new(unsafe { new(&mut params) }))?;
        Ok(Self { raw, free })
    }

    pub(super) fn as_ptr(&self) -> *mut sys::ggml_threadpool {
        self.raw.as_ptr()
    }
}

impl Drop for GgmlPool {
    fn drop(&mut self) {
        // SAFETY: the pool is ours, and a context that uses it frees itself first.
        unsafe { (self.free)(self.as_ptr()) };
    }
}
