//! Has ggml run our kernels, on its own threads. What they do not cover, or is not selected, stays ggml's.

mod calls;
mod node;
mod state;
mod tensor;

use std::{
    ffi::{c_int, c_void},
    slice,
};

use llama_cpp_sys_2 as sys;
use snapserve_kernels::{Shared, Team};

pub(crate) use self::state::{Selection, select_kernels};
use self::{node::Node, state::BUFFER_TYPE};
pub(super) use self::{
    state::{computing, is_installed},
    tensor::{cache_type_id, quant_id},
};

/// The start of `ggml_compute_params`.
#[repr(C)]
struct Params {
    index: c_int,
    threads: c_int,
    work_size: usize,
    work: *mut u8,
    pool: *mut sys::ggml_threadpool,
}

#[repr(C)]
struct Callbacks {
    supports: unsafe extern "C" fn(&sys::ggml_tensor) -> bool,
    plan: unsafe extern "C" fn(&sys::ggml_tensor, c_int, &mut usize) -> bool,
    compute: unsafe extern "C" fn(&sys::ggml_tensor, &Params) -> bool,
    write: unsafe extern "C" fn(sys::ggml_backend_buffer_t, &sys::ggml_tensor, *const c_void, usize, usize),
    read: unsafe extern "C" fn(sys::ggml_backend_buffer_t, &sys::ggml_tensor, *mut c_void, usize, usize),
}

unsafe extern "C" {
    fn snapserve_hook(callbacks: Callbacks) -> sys::ggml_backend_buffer_type_t;
    fn snapserve_barrier(pool: *mut sys::ggml_threadpool);
}

/// # Safety
///
/// It is called once, after the CPU's backend is loaded and before any model is opened.
pub(super) unsafe fn install() {
    // SAFETY: by the contract. The callbacks are those of hook.cpp.
    let buffer_type = unsafe { snapserve_hook(Callbacks { supports, plan, compute, write, read }) };
    if !buffer_type.is_null() {
        BUFFER_TYPE.get_or_init(|| buffer_type.addr());
    }
}

/// Asked of an operation with an operand in our buffer: first to see whether a weight may go there.
unsafe extern "C" fn supports(op: &sys::ggml_tensor) -> bool {
    // SAFETY: ggml passes a node of its graph.
    unsafe { Node::of(op) }.is_some_and(|node| node.has_packed_weights())
}

unsafe extern "C" fn plan(op: &sys::ggml_tensor, threads: c_int, work: &mut usize) -> bool {
    // SAFETY: ggml passes a node of its graph.
    let Some(node) = (unsafe { Node::of(op) }) else { return false };
    *work = node.work(threads as usize);
    true
}

unsafe extern "C" fn compute(op: &sys::ggml_tensor, params: &Params) -> bool {
    // SAFETY: ggml passes a node of its graph.
    let Some(node) = (unsafe { Node::of(op) }) else { return false };
    // SAFETY: ggml makes this call on every thread of the pool, between two barriers, with the work
    // buffer that was planned and with every tensor allocated.
    unsafe {
        let barrier = &|| snapserve_barrier(params.pool);
        let work = Shared::new(params.work, params.work_size);
        node.compute(&Team { index: params.index as usize, size: params.threads as usize, barrier, work });
    }
    true
}

unsafe extern "C" fn write(
    _: sys::ggml_backend_buffer_t,
    tensor: &sys::ggml_tensor,
    data: *const c_void,
    offset: usize,
    size: usize,
) {
    // SAFETY: ggml passes one of its tensors.
    let packing = unsafe { node::packing(tensor) }.expect("only weights that can be packed are let in");
    assert_eq!((offset, size), (0, tensor::size(tensor)), "weights are written whole");
    // SAFETY: both have that size.
    unsafe {
        packing.pack(
            slice::from_raw_parts(data.cast(), size),
            slice::from_raw_parts_mut(tensor.data.cast(), size),
        )
    };
}

unsafe extern "C" fn read(
    _: sys::ggml_backend_buffer_t,
    tensor: &sys::ggml_tensor,
    data: *mut c_void,
    offset: usize,
    size: usize,
) {
    // SAFETY: ggml passes one of its tensors.
    let packing = unsafe { node::packing(tensor) }.expect("it was packed");
    let row_bytes = tensor.nb[1];
    // SAFETY: ggml has checked that the tensor is allocated, and that the range is within it.
    let (packed, to) = unsafe { (tensor::data(tensor), slice::from_raw_parts_mut(data.cast::<u8>(), size)) };
    let rows =
        (offset / row_bytes..(offset + size).div_ceil(row_bytes)).flat_map(|row| packing.row(packed, row));
    for (to, byte) in to.iter_mut().zip(rows.skip(offset % row_bytes)) {
        *to = byte;
    }
}
