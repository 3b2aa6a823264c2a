//! Which of ggml's matmuls give a token the same result in any batch.
//!
//! ggml has quicker code for a batch than for one token, and the two round differently. Its reference code is the
//! same for both, and is then called exact.

use std::ffi::CStr;

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};

use super::{
    state::selection,
    tensor::{Storage, operand, shape, storage},
};

pub(super) fn multiplies_weights(op: &Tensor) -> bool {
    // SAFETY: the operand of a node that is being computed has a buffer.
    let are_weights = |tensor: &Tensor| unsafe {
        sys::ggml_backend_buffer_get_usage(tensor.buffer) == sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS
    };
    matches!(op.op, sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID)
        && (are_weights(operand(op, 0)) || is_of_an_adapter(operand(op, 0)))
}

/// llama.cpp does not mark these as weights.
fn is_of_an_adapter(tensor: &Tensor) -> bool {
    tensor.op == sys::GGML_OP_NONE && name(tensor).contains(".lora_")
}

fn name(tensor: &Tensor) -> String {
    let name = tensor.name.map(|letter| letter.to_ne_bytes()[0]);
    CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into()
}

/// Weights with few rows, such as a mixture's router, and an adapter's thin ones take too little time for their code to matter.
pub(super) fn are_always_exact(weights: &Tensor) -> bool {
    let [columns, rows, matrices, _] = shape(weights);
    matrices == 1 && rows <= 512 && 4 * rows <= columns || is_of_an_adapter(weights)
}

/// Whether these are a layer's weights that are exact only in a step that asks for it.
pub(in crate::worker::llama) fn need_asking(weights: &Tensor) -> bool {
    let name = name(weights);
    let is_layer = name == "output.weight" || name.contains(".attn_") || name.contains(".ffn_");
    selection().is_some()
        && is_layer
        && name.ends_with(".weight")
        && storage(weights) == Storage::Plain
        && !are_always_exact(weights)
}
