//! The type of buffer that holds packed weights: which weights it takes, and how they get in and out.

use std::{ffi::c_void, slice};

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::Executor;

use super::{
    node::{self, Node},
    tensor::{self, shape},
};

/// Asked of an operation with an operand in our buffer: first to see whether a weight may go there.
pub(super) unsafe extern "C" fn supports(op: &Tensor) -> bool {
    Node::reads_packed_weights(op)
}

pub(super) unsafe extern "C" fn packed_size(_: sys::ggml_backend_buffer_type_t, weights: &Tensor) -> usize {
    node::packing(weights)
        .map_or_else(|| tensor::size(weights), |packing| packing.bytes() * shape(weights)[2])
}

pub(super) unsafe extern "C" fn write(
    buffer: sys::ggml_backend_buffer_t,
    weights: &Tensor,
    data: *const c_void,
    offset: usize,
    size: usize,
) {
    let packing = node::packing(weights).expect("only weights that can be packed are let in");
    assert_eq!((offset, size), (0, tensor::size(weights)), "weights are written whole");
    let executor = Executor::new(1, || {}).expect("it starts no thread");
    // SAFETY: ggml passes so many bytes, and has allocated what it was told to.
    unsafe {
        let packed = slice::from_raw_parts_mut(
            weights.data.cast(),
            sys::ggml_backend_buffer_get_alloc_size(buffer, weights),
        );
        packing.pack(slice::from_raw_parts(data.cast(), size), &executor, packed);
    }
}

pub(super) unsafe extern "C" fn read(
    _: sys::ggml_backend_buffer_t,
    weights: &Tensor,
    data: *mut c_void,
    offset: usize,
    size: usize,
) {
    let packing = node::packing(weights).expect("it was packed");
    let row_bytes = weights.nb[1];
    // SAFETY: ggml has checked that the tensor is allocated, and that the range is within it.
    let (packed, to) =
        unsafe { (tensor::packed(weights, packing), slice::from_raw_parts_mut(data.cast::<u8>(), size)) };
    let rows =
        (offset / row_bytes..(offset + size).div_ceil(row_bytes)).flat_map(|row| packing.row(packed, row));
    for (to, byte) in to.iter_mut().zip(rows.skip(offset % row_bytes)) {
        *to = byte;
    }
}
