//! Has ggml's CPU backend compute on our executor, with our kernels. What they do not cover stays ggml's.

mod buffer;
mod calls;
mod computation;
mod exact;
mod graph;
mod node;
mod shortlist;
mod state;
mod tensor;
mod threads;

use std::ffi::{c_int, c_void};

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};

use self::state::BUFFER_TYPE;
pub(crate) use self::state::{computes_all_attention, select_kernels};
pub(super) use self::{
    computation::{Computation, computing},
    exact::need_asking,
    node::packing,
    shortlist::OutputLayer,
    state::is_installed,
    tensor::{Storage, cache_type_id, dequantize, quant_id, storage},
    threads::Threads,
};

#[repr(C)]
struct Callbacks {
    supports: unsafe extern "C" fn(&Tensor) -> bool,
    packed_size: unsafe extern "C" fn(sys::ggml_backend_buffer_type_t, &Tensor) -> usize,
    write: unsafe extern "C" fn(sys::ggml_backend_buffer_t, &Tensor, *const c_void, usize, usize),
    read: unsafe extern "C" fn(sys::ggml_backend_buffer_t, &Tensor, *mut c_void, usize, usize),
    compute: unsafe extern "C" fn(*mut sys::ggml_cgraph, c_int) -> bool,
}

unsafe extern "C" {
    fn snapserve_hook(callbacks: Callbacks) -> sys::ggml_backend_buffer_type_t;
}

/// # Safety
///
/// It is called once, after the CPU's backend is loaded and before any model is opened.
pub(super) unsafe fn install() {
    use buffer::{packed_size, read, supports, write};
    // SAFETY: by the contract. The callbacks are those of hook.cpp.
    let buffer_type = unsafe { snapserve_hook(Callbacks { supports, packed_size, write, read, compute }) };
    if !buffer_type.is_null() {
        BUFFER_TYPE.get_or_init(|| buffer_type.addr());
    }
}

unsafe extern "C" fn compute(graph: *mut sys::ggml_cgraph, count: c_int) -> bool {
    if state::selection().is_none() {
        return false;
    }
    computation::with_computation(|computation| {
        computation.threads.executor.set_threads(count as usize);
        // SAFETY: ggml asks for the graph, and the context is alive by the contract of `computing`.
        unsafe { graph::compute(graph, computation) };
    });
    true
}
