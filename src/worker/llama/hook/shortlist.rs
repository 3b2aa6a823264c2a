//! Has a model's output layer computed through a shortlist, in steps that want only the highest logit.

use std::{cell::RefCell, ptr};

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{Executor, Matmul, Shortlist};

use super::tensor::{dequantize, operand, parameter, quant_of, shape};

unsafe extern "C" {
    fn snapserve_output_layer(model: *const sys::llama_model) -> *const Tensor;
}

pub(in crate::worker::llama) struct OutputLayer {
    weights: *const Tensor,
    shortlist: RefCell<Shortlist>,
    /// The most memory that the shortlist takes.
    pub bytes: usize,
}

impl OutputLayer {
    /// `None` if a shortlist could not pay.
    ///
    /// # Safety
    ///
    /// The model is alive.
    pub(in crate::worker::llama) unsafe fn of(model: *const sys::llama_model) -> Option<Self> {
        // SAFETY: by the contract.
        let weights = unsafe { snapserve_output_layer(model).as_ref() }?;
        let [columns, rows, ..] = shape(weights);
        let bytes = Shortlist::bytes(quant_of(weights)?, rows, columns)?;
        Some(Self { weights, shortlist: RefCell::default(), bytes })
    }

    /// Whether a matmul is this layer's, and the nodes after it keep the order of its results.
    pub(super) fn is_computed_by<'a>(
        &self,
        op: &Tensor,
        mut later: impl Iterator<Item = &'a Tensor>,
    ) -> bool {
        ptr::eq(operand(op, 0), self.weights)
            && later.all(|next| {
                next.op == sys::GGML_OP_SCALE && parameter(next, 0) > 0.0 && parameter(next, 1) == 0.0
            })
    }

    pub(super) fn compute(&self, op: &Tensor, layer: &Matmul, executor: &Executor, logits: &mut [f32]) {
        let kind = operand(op, 0).type_;
        let mut shortlist = self.shortlist.borrow_mut();
        let was_in_use = shortlist.is_in_use(layer.packing);
        shortlist.compute(layer, &|row, weights| dequantize(kind, row, weights), executor, logits);
        if !was_in_use && shortlist.is_in_use(layer.packing) {
            tracing::debug!("greedy steps now read a shortlist of the output layer");
        }
    }
}
