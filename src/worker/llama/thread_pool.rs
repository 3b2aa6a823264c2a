//! Compute threads that last. Without a pool, ggml starts and joins its threads for every graph.

use std::ptr::NonNull;

use llama_cpp_sys_2 as sys;

use super::{LlamaError, cpu, init::init, log};

type New = unsafe extern "C" fn(*mut sys::ggml_threadpool_params) -> *mut sys::ggml_threadpool;
type Free = unsafe extern "C" fn(*mut sys::ggml_threadpool);

pub(crate) struct ThreadPool {
    pub(super) raw: NonNull<sys::ggml_threadpool>,
    pub(super) threads: i32,
    free: Free,
}

impl ThreadPool {
    /// The calling thread is one of the `threads`. They run on `cpus`, or anywhere if it is empty.
    pub(crate) fn new(threads: usize, cpus: &[usize]) -> Result<Self, LlamaError> {
        init()?;
        // SAFETY: the CPU's backend is loaded. The types are those of ggml-cpu.h.
        let (new, free): (New, Free) = unsafe {
            let registry = cpu::registry();
            (
                cpu::function(registry, c"ggml_threadpool_new")?,
                cpu::function(registry, c"ggml_threadpool_free")?,
            )
        };
        let threads = threads as i32;
        // SAFETY: a plain constructor.
        let mut params = unsafe { sys::ggml_threadpool_params_default(threads) };
        // Threads sleep between graphs: spinning would take the cores from the server, its clients
        // and the engine that holds the device lock.
        params.poll = 0;
        for (cpu, allowed) in params.cpumask.iter_mut().enumerate() {
            *allowed = cpus.contains(&cpu);
        }
        // SAFETY: `params` is initialised, and is only read during the call.
        let raw = log::explained(|| NonNull::new(unsafe { new(&mut params) }))?;
        Ok(Self { raw, threads, free })
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        // SAFETY: the pool is ours, and a context that uses it frees itself first.
        unsafe { (self.free)(self.raw.as_ptr()) };
    }
}
