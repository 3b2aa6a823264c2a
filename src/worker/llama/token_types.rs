//! Tells a BERT model which tokens belong to the second text of a pair.
//!
//! BERT adds one vector to each token of the first text, and another to each of the second. llama.cpp adds the
//! first to all. So a pair goes in as vectors, of which the second text's have the difference added already.

use std::{ffi::CStr, iter};

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};

use super::{GgufModel, hook::dequantize};
use crate::shared::job::Token;

pub(crate) struct TokenTypes<'model> {
    table: &'model Tensor,
    /// The second text's vector, less the first's.
    difference: Vec<f32>,
    separator: Token,
}

impl<'model> TokenTypes<'model> {
    /// `None` for a model that has one type of token. It must have its weights.
    pub(crate) fn of(model: &'model GgufModel) -> Option<Self> {
        let named = |wanted: &CStr| {
            // SAFETY: a tensor's name is a C string.
            model.tensors().find(|tensor| unsafe { CStr::from_ptr(tensor.name.as_ptr()) } == wanted)
        };
        let types = named(c"token_types.weight").filter(|types| types.ne[1] == 2)?;
        let difference =
            iter::zip(row(types, 1), row(types, 0)).map(|(second, first)| second - first).collect();
        Some(Self { table: named(c"token_embd.weight")?, difference, separator: model.vocab().sep().0 })
    }

    /// The vectors of a pair's tokens, one after another. The second text begins after the first separator.
    pub(crate) fn vectors(&self, pair: &[Token]) -> Vec<f32> {
        let mut vectors = Vec::new();
        let mut is_second = false;
        for &token in pair {
            let vector = iter::zip(row(self.table, token as usize), &self.difference);
            vectors.extend(vector.map(|(own, difference)| if is_second { own + difference } else { own }));
            is_second |= token == self.separator;
        }
        vectors
    }
}

fn row(table: &Tensor, index: usize) -> Vec<f32> {
    assert!(index < table.ne[1] as usize);
    let mut bytes = vec![0_u8; table.nb[1]];
    // SAFETY: the table has that row, which is as long as `bytes`.
    unsafe {
        sys::ggml_backend_tensor_get(table, bytes.as_mut_ptr().cast(), index * bytes.len(), bytes.len())
    };
    if table.type_ == sys::GGML_TYPE_F32 {
        return bytes.as_chunks().0.iter().map(|&number| f32::from_ne_bytes(number)).collect();
    }
    let mut numbers = vec![0.0; table.ne[0] as usize];
    dequantize(table.type_, &bytes, &mut numbers);
    numbers
}
