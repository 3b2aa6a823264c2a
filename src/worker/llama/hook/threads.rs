//! Our executor's threads, and how they compute the nodes that are left to ggml.
//!
//! ggml divides a node by the index and the count of its threads. Each such share is a task here, which
//! any thread may take: it enters ggml with a pool of itself alone, and hook.cpp says which share it has.

use std::{
    cell::{Cell, OnceCell},
    ffi::c_int,
    ops::Range,
    ptr,
};

use llama_cpp_sys_2 as sys;
use snapserve_kernels::{Executor, with_scratch};

use crate::worker::llama::{LlamaError, ggml_pool::GgmlPool};

#[repr(C)]
struct Share {
    index: c_int,
    count: c_int,
    pool: *mut sys::ggml_threadpool,
}

/// Some of a graph's nodes, one after another.
#[repr(C)]
struct Nodes {
    graph: *const sys::ggml_cgraph,
    first: c_int,
    count: c_int,
}

unsafe extern "C" {
    fn snapserve_ggml_work(nodes: &Nodes, threads: c_int) -> usize;
    fn snapserve_ggml_compute(nodes: &Nodes, plan: &sys::ggml_cplan, share: Option<&Share>);
}

thread_local! {
    static OWN_POOL: OnceCell<GgmlPool> = const { OnceCell::new() };
}

/// A pool of this thread alone. Making it binds the thread to the `cpus`, on every platform.
fn own_pool(cpus: &[usize]) -> *mut sys::ggml_threadpool {
    // SAFETY: there is a `Threads`, so the CPU's backend is loaded.
    let new = || unsafe { GgmlPool::new(1, cpus) }.expect("a pool of one starts no thread");
    OWN_POOL.with(|pool| pool.get_or_init(new).as_ptr())
}

pub(in crate::worker::llama) struct Threads {
    pub(super) executor: Executor,
    /// While our kernels are selected its threads sleep, and the shares of a node meet at its barrier.
    pub ggml: GgmlPool,
    /// How many that barrier waits for.
    barrier_count: Cell<usize>,
}

/// Nodes of a graph and their scratch memory, which are valid for a job.
struct Job {
    nodes: Nodes,
    work: *mut [u8],
    barrier: *mut sys::ggml_threadpool,
    is_exact: bool,
}

// SAFETY: ggml's own threads share these in the same way.
unsafe impl Sync for Job {}

impl Job {
    unsafe fn compute(&self, pool: *mut sys::ggml_threadpool, threads: usize, share: Option<&Share>) {
        let plan = sys::ggml_cplan {
            work_size: self.work.len(),
            work_data: self.work.cast(),
            n_threads: threads as c_int,
            threadpool: pool,
            abort_callback: None,
            abort_callback_data: ptr::null_mut(),
            use_ref: self.is_exact,
        };
        // SAFETY: by the caller's contract.
        unsafe { snapserve_ggml_compute(&self.nodes, &plan, share) };
    }

    unsafe fn compute_share(&self, index: usize, count: usize) {
        let share = Share { index: index as c_int, count: count as c_int, pool: self.barrier };
        // SAFETY: by the caller's contract.
        unsafe { self.compute(own_pool(&[]), 1, Some(&share)) };
    }
}

impl Threads {
    /// # Safety
    ///
    /// The CPU's backend is loaded.
    pub(in crate::worker::llama) unsafe fn new(count: usize, cpus: &[usize]) -> Result<Self, LlamaError> {
        // SAFETY: by the contract.
        let ggml = unsafe { GgmlPool::new(count, cpus) }?;
        let cpus = cpus.to_vec();
        let executor = Executor::new(count, move || _ = own_pool(&cpus))
            .map_err(|error| LlamaError(format!("cannot start {count} threads: {error}")))?;
        Ok(Self { executor, ggml, barrier_count: Cell::new(0) })
    }

    /// Has ggml compute nodes on the calling thread.
    ///
    /// # Safety
    ///
    /// They are nodes of a graph that is being computed, and those before them are done.
    pub(super) unsafe fn compute_alone(&self, graph: *const sys::ggml_cgraph, nodes: Range<c_int>) {
        // SAFETY: by the contract.
        unsafe { self.with_job(graph, nodes, 1, false, |job| job.compute(own_pool(&[]), 1, None)) };
    }

    /// Has ggml compute a node on all threads, with its reference code if it is to be [exact](super::exact).
    ///
    /// # Safety
    ///
    /// As for [`Self::compute_alone`].
    pub(super) unsafe fn compute_together(
        &self,
        graph: *const sys::ggml_cgraph,
        node: c_int,
        is_exact: bool,
    ) {
        let count = self.executor.threads();
        // SAFETY: by the contract. There are as many shares as threads, so they can wait for each other.
        unsafe {
            if self.barrier_count.replace(count) != count {
                // The barrier waits for as many threads as computed the pool's last graph.
                self.with_job(graph, 0..0, count, false, |job| job.compute(job.barrier, count, None));
            }
            self.with_job(graph, node..node + 1, count, is_exact, |job| {
                self.executor.run(count, 1, |task| job.compute_share(task.start, count));
            });
        }
    }

    unsafe fn with_job(
        &self,
        graph: *const sys::ggml_cgraph,
        nodes: Range<c_int>,
        threads: usize,
        is_exact: bool,
        user: impl FnOnce(&Job),
    ) {
        let nodes = Nodes { graph, first: nodes.start, count: nodes.len() as c_int };
        // SAFETY: by the caller's contract.
        let bytes = unsafe { snapserve_ggml_work(&nodes, threads as c_int) };
        with_scratch(bytes, |work: &mut [u8]| {
            user(&Job { nodes, work, barrier: self.ggml.as_ptr(), is_exact })
        });
    }
}
