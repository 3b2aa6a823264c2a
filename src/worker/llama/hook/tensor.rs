//! Reads ggml's tensors: their types, their shapes and their memory.

use std::slice;

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{CacheType, Grid, Quant};

pub(in crate::worker::llama) fn quant_id(quant: Quant) -> sys::ggml_type {
    match quant {
        Quant::Q4_0 => sys::GGML_TYPE_Q4_0,
        Quant::Q4_1 => sys::GGML_TYPE_Q4_1,
        Quant::Q5_0 => sys::GGML_TYPE_Q5_0,
        Quant::Q8_0 => sys::GGML_TYPE_Q8_0,
        Quant::Q4K => sys::GGML_TYPE_Q4_K,
        Quant::Q5K => sys::GGML_TYPE_Q5_K,
        Quant::Q6K => sys::GGML_TYPE_Q6_K,
        Quant::Iq4Nl => sys::GGML_TYPE_IQ4_NL,
        Quant::Iq4Xs => sys::GGML_TYPE_IQ4_XS,
        Quant::Mxfp4 => sys::GGML_TYPE_MXFP4,
    }
}

pub(in crate::worker::llama) fn cache_type_id(cache_type: CacheType) -> sys::ggml_type {
    match cache_type {
        CacheType::F16 => sys::GGML_TYPE_F16,
        CacheType::Q8_0 => sys::GGML_TYPE_Q8_0,
    }
}

pub(super) fn source(op: &Tensor, index: usize) -> Option<&Tensor> {
    // SAFETY: a node's sources outlive it.
    unsafe { op.src[index].as_ref() }
}

/// A source that the node is known to have.
pub(super) fn operand(op: &Tensor, index: usize) -> &Tensor {
    source(op, index).expect("this kind of node has it")
}

pub(super) fn shape(tensor: &Tensor) -> [usize; 4] {
    tensor.ne.map(|count| count as usize)
}

pub(super) fn parameter(op: &Tensor, index: usize) -> f32 {
    f32::from_bits(op.op_params[index].cast_unsigned())
}

pub(super) fn is_named(tensor: &Tensor, name: &str) -> bool {
    tensor
        .name
        .iter()
        .map(|letter| letter.to_ne_bytes()[0])
        .take_while(|&letter| letter != 0)
        .eq(name.bytes())
}

pub(super) fn has_rows_of(tensor: &Tensor, kind: sys::ggml_type) -> bool {
    // SAFETY: it looks the type up in a table.
    tensor.type_ == kind && tensor.nb[0] == unsafe { sys::ggml_type_size(kind) }
}

/// Whether it has floats with no gaps, each dimension lying within the next in this `order`.
pub(super) fn is_dense(tensor: &Tensor, order: [usize; 4]) -> bool {
    let mut stride = size_of::<f32>();
    tensor.type_ == sys::GGML_TYPE_F32
        && order.into_iter().all(|dimension| {
            let count = shape(tensor)[dimension];
            let fits = count == 1 || tensor.nb[dimension] == stride;
            stride *= count;
            fits
        })
}

/// The index of the first element of each row, among elements of four bytes.
pub(super) fn row_starts(tensor: &Tensor) -> impl Iterator<Item = usize> {
    let [_, across, down, deep] = shape(tensor);
    let [_, a, b, c] = tensor.nb;
    (0..across * down * deep)
        .map(move |row| (row % across * a + row / across % down * b + row / across / down * c) / 4)
}

/// The bytes of a tensor, from its first byte to its last, gaps included.
pub(super) fn size(tensor: &Tensor) -> usize {
    // SAFETY: it reads the tensor's shape.
    unsafe { sys::ggml_nbytes(tensor) }
}

/// # Safety
///
/// The tensor is allocated, holds `T`s, and is not written meanwhile.
pub(super) unsafe fn data<T>(tensor: &Tensor) -> &[T] {
    // SAFETY: by the contract.
    unsafe { slice::from_raw_parts(tensor.data.cast(), size(tensor) / size_of::<T>()) }
}

/// # Safety
///
/// As for [`data`].
pub(super) unsafe fn grid<T>(tensor: &Tensor) -> Grid<'_, T> {
    // SAFETY: by the contract.
    let data = unsafe { data(tensor) };
    Grid { data, row_stride: tensor.nb[1] / size_of::<T>(), head_stride: tensor.nb[2] / size_of::<T>() }
}
