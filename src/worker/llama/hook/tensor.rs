//! Reads ggml's tensors: their types, their shapes and their memory.

use std::slice;

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{CacheType, Grid, Packing, Quant};

use super::state::BUFFER_TYPE;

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
        Quant::F16 => sys::GGML_TYPE_F16,
        Quant::Bf16 => sys::GGML_TYPE_BF16,
    }
}

pub(super) fn quant_of(weights: &Tensor) -> Option<Quant> {
    Quant::ALL.into_iter().find(|&quant| quant_id(quant) == weights.type_)
}

/// Gives the weights of a row of this type.
pub(in crate::worker::llama) fn dequantize(kind: sys::ggml_type, row: &[u8], weights: &mut [f32]) {
    // SAFETY: the type is looked up in a table, and the row's size is checked.
    unsafe {
        assert_eq!(row.len(), sys::ggml_row_size(kind, weights.len() as i64));
        let to_floats = (*sys::ggml_get_type_traits(kind)).to_float.expect("each format has it");
        to_floats(row.as_ptr().cast(), weights.as_mut_ptr(), weights.len() as i64);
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

pub(super) fn is_contiguous(tensor: &Tensor, kind: sys::ggml_type) -> bool {
    // SAFETY: it reads the tensor's shape.
    tensor.type_ == kind && unsafe { sys::ggml_is_contiguous(tensor) }
}

/// Whether it would be contiguous floats, if its first two dimensions were swapped.
pub(super) fn is_transposed_floats(tensor: &Tensor) -> bool {
    let mut swapped = *tensor;
    swapped.ne.swap(0, 1);
    swapped.nb.swap(0, 1);
    is_contiguous(&swapped, sys::GGML_TYPE_F32)
}

pub(super) fn elements(tensor: &Tensor) -> usize {
    tensor.ne.iter().product::<i64>() as usize
}

/// How a tensor's bytes lie in its buffer.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::worker::llama) enum Storage {
    Packed,
    /// As in a GGUF file, in this process's memory.
    Plain,
    /// On a device, repacked by ggml, or nowhere yet.
    Other,
}

pub(in crate::worker::llama) fn storage(tensor: &Tensor) -> Storage {
    if tensor.buffer.is_null() {
        return Storage::Other;
    }
    // SAFETY: a tensor's buffer outlives it.
    unsafe {
        match sys::ggml_backend_buffer_get_type(tensor.buffer) {
            kind if BUFFER_TYPE.get() == Some(&kind.addr()) => Storage::Packed,
            kind if sys::ggml_backend_buft_is_host(kind) => Storage::Plain,
            _ => Storage::Other,
        }
    }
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
/// As for [`data`]. The weights are packed in that way.
pub(super) unsafe fn packed(weights: &Tensor, packing: Packing) -> &[u8] {
    // SAFETY: by the contract.
    unsafe { slice::from_raw_parts(weights.data.cast(), packing.bytes() * shape(weights)[2]) }
}

/// # Safety
///
/// As for [`data`].
pub(super) unsafe fn rows<T>(tensor: &Tensor) -> Vec<&[T]> {
    let [width, across, down, deep] = shape(tensor);
    let [_, a, b, c] = tensor.nb;
    // SAFETY: by the contract.
    let all = unsafe { data(tensor) };
    let mut rows = Vec::with_capacity(across * down * deep);
    for plane in 0..down * deep {
        let start = plane % down * b + plane / down * c;
        rows.extend((0..across).map(|row| &all[(start + row * a) / size_of::<T>()..][..width]));
    }
    rows
}

/// The two numbers are the dimensions that count its rows and its heads.
///
/// # Safety
///
/// As for [`data`].
pub(super) unsafe fn grid<T>(tensor: &Tensor, [rows, heads]: [usize; 2]) -> Grid<'_, T> {
    // SAFETY: by the contract.
    let data = unsafe { data(tensor) };
    Grid {
        data,
        row_stride: tensor.nb[rows] / size_of::<T>(),
        head_stride: tensor.nb[heads] / size_of::<T>(),
    }
}
