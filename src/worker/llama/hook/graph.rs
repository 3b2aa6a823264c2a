//! Computes one of ggml's graphs on our executor: each node by a kernel of ours, or else by ggml's.

use std::ffi::c_int;

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};

use super::{
    calls::{self, Masks},
    computation::Computation,
    exact::{are_always_exact, multiplies_weights},
    node::Node,
    state::note_attention,
    tensor::{Storage, data, elements, operand, source, storage},
};
use crate::worker::llama::pause::pause;

/// One thread does a node of fewer elements sooner than several can agree on it.
const SMALL: usize = 16 << 10;

unsafe extern "C" {
    fn snapserve_only_feeds_next(graph: *const sys::ggml_cgraph, index: c_int) -> bool;
}

/// # Safety
///
/// ggml asks for the graph, so its tensors are allocated. The context is null or alive.
pub(super) unsafe fn compute(graph: *mut sys::ggml_cgraph, computation: &Computation) {
    let Computation { threads, context, shortlisted, is_exact } = *computation;
    // SAFETY: by the contract. Nodes are computed in their order.
    unsafe {
        let count = sys::ggml_graph_n_nodes(graph);
        let node_at = |index| &*sys::ggml_graph_node(graph, index);
        let mut masks = Masks::new(context);
        // Small nodes are left to ggml in runs, and this is the first of one.
        let mut waiting = None;
        // The next node whose weights idle threads fetch.
        let mut expected = 0;
        let mut index = 0;
        while index < count {
            let op = node_at(index);
            if !has_work(op) {
                index += 1;
                continue;
            }
            let chain = (index..).take_while(|&index| snapserve_only_feeds_next(graph, index));
            let ours = Node::of(op, chain.map(|index| node_at(index + 1)));
            if op.op == sys::GGML_OP_FLASH_ATTN_EXT && !context.is_null() {
                note_attention(ours.is_some());
            }
            let is_exact =
                ours.is_none() && multiplies_weights(op) && (is_exact || are_always_exact(operand(op, 0)));
            if ours.is_none() && !is_exact && !is_large(op) {
                waiting.get_or_insert(index);
                index += 1;
                continue;
            }
            if let Some(first) = waiting.take() {
                threads.compute_alone(graph, first..index);
            }
            // Whether the result is still wanted is for ggml's scheduler to ask.
            pause();
            if expected <= index {
                let next =
                    (index + 1..count).find_map(|index| Some((index, streamed_weights(node_at(index))?)));
                let (place, weights) = next.unwrap_or((count, &[]));
                expected = place;
                threads.executor.expect(weights);
            }
            match &ours {
                Some(node) => {
                    let layer =
                        shortlisted.filter(|layer| layer.is_computed_by(op, (index + 1..count).map(node_at)));
                    calls::compute(node, layer, &mut masks, &threads.executor);
                }
                None => threads.compute_together(graph, index, is_exact),
            }
            index += ours.map_or(1, |node| node.nodes() as c_int);
        }
        if let Some(first) = waiting {
            threads.compute_alone(graph, first..count);
        }
    }
}

/// The packed weights of a matmul.
///
/// # Safety
///
/// They are allocated.
unsafe fn streamed_weights(op: &Tensor) -> Option<&[u8]> {
    let weights = source(op, 0)
        .filter(|weights| op.op == sys::GGML_OP_MUL_MAT && storage(weights) == Storage::Packed)?;
    // SAFETY: by the contract. Packed weights are no smaller than ggml's.
    Some(unsafe { data(weights) })
}

fn has_work(op: &Tensor) -> bool {
    let is_view = matches!(
        op.op,
        sys::GGML_OP_NONE
            | sys::GGML_OP_VIEW
            | sys::GGML_OP_RESHAPE
            | sys::GGML_OP_PERMUTE
            | sys::GGML_OP_TRANSPOSE
    );
    !is_view && op.flags as sys::ggml_tensor_flag & sys::GGML_TENSOR_FLAG_COMPUTE != 0 && elements(op) > 0
}

fn is_large(op: &Tensor) -> bool {
    match op.op {
        // These two touch only some rows of their table.
        sys::GGML_OP_GET_ROWS => elements(op) >= SMALL,
        sys::GGML_OP_SET_ROWS => elements(operand(op, 0)) >= SMALL,
        _ => [Some(op), source(op, 0), source(op, 1)]
            .into_iter()
            .flatten()
            .any(|tensor| elements(tensor) >= SMALL),
    }
}
