//! Gives a kernel the tensors of a node as its operands.
//!
//! Each function here has the same contract: the node's operands are computed, and its result is allocated.

use std::{collections::HashMap, slice};

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{
    Attention, CacheType, DeltaInputs, DeltaNet, Executor, Grid, Isa, Matmul, Packing, RowOperation,
    Visibility, with_scratch,
};

use super::{
    node::{Kind, Node, STATE_PIECE},
    shortlist::OutputLayer,
    tensor::{data, dequantize, elements, grid, operand, packed, parameter, rows, shape, source},
};

unsafe extern "C" {
    fn snapserve_cell_positions(
        context: *const sys::llama_context,
        keys: &Tensor,
        positions: *mut u64,
        count: u32,
    ) -> bool;
}

/// The masks of a graph, each of which is read once for all the layers that have it.
pub(super) struct Masks<'a> {
    context: *const sys::llama_context,
    read: HashMap<*const Tensor, Visibility<'a>>,
}

impl<'a> Masks<'a> {
    /// The context is null, or outlives this.
    pub(super) fn new(context: *const sys::llama_context) -> Self {
        Self { context, read: HashMap::new() }
    }

    unsafe fn of(&mut self, attention: &'a Tensor) -> &Visibility<'a> {
        let mask = source(attention, 3);
        let keys = operand(attention, 1);
        let (tokens, cells) = (shape(operand(attention, 0))[1], shape(keys)[1]);
        // SAFETY: by the module's contract. There is a place for each cell's position.
        self.read.entry(mask.unwrap_or(attention)).or_insert_with(|| unsafe {
            let mut positions = vec![0; cells];
            let are_known = !self.context.is_null()
                && snapserve_cell_positions(self.context, keys, positions.as_mut_ptr(), cells as u32);
            Visibility::new(
                tokens,
                cells,
                mask.map(|mask| grid(mask, [1, 2])),
                are_known.then_some(&positions),
            )
        })
    }
}

/// The node is `shortlisted` if it is that layer's matmul.
pub(super) unsafe fn compute<'a>(
    node: &Node<'a>,
    shortlisted: Option<&OutputLayer>,
    masks: &mut Masks<'a>,
    executor: &Executor,
) {
    let Node { op, isa, .. } = *node;
    // SAFETY: by the module's contract. The types were checked when the node was read, and each of these
    // operations gives contiguous floats. Only the result of one on rows may be in an operand's place.
    unsafe {
        let output = slice::from_raw_parts_mut(op.data.cast(), elements(op));
        let floats = |index| data(operand(op, index));
        let biases = node.biases.map(|biases| data(biases));
        let mut on_rows = |operation: RowOperation| {
            let input = operand(op, 0);
            let inputs = (input.data != op.data).then(|| rows(input));
            operation.compute(isa, inputs.as_deref(), shape(op)[0], executor, output);
        };
        match node.kind {
            Kind::Weighting => on_rows(RowOperation::Weigh(floats(1))),
            Kind::Normalization => on_rows(RowOperation::Normalize {
                centers: op.op == sys::GGML_OP_NORM,
                epsilon: parameter(op, 0),
                weights: node.weights.map(|weights| data(weights)),
                biases,
            }),
            Kind::Gelu => {
                on_rows(RowOperation::Gelu { gated: source(op, 1).map(|other| rows(other)).as_deref() })
            }
            Kind::Matmul(packing) => {
                matmul(op, packing, packed(operand(op, 0), packing), biases, |matmul| match shortlisted {
                    Some(layer) => layer.compute(op, matmul, executor, output),
                    None => matmul.compute(executor, output),
                })
            }
            Kind::PackAndMatmul(packing) => with_scratch(packing.bytes(), |weights| {
                packing.pack(data(operand(op, 0)), executor, weights);
                matmul(op, packing, weights, biases, |matmul| matmul.compute(executor, output));
            }),
            Kind::States => {
                let table = rows(operand(op, 0));
                let states = rows::<i32>(operand(op, 1))[0].iter().map(|&index| table[index as usize]);
                let pieces = Vec::from_iter(states.flat_map(|state| state.chunks(STATE_PIECE)));
                RowOperation::Copy.compute(isa, Some(&pieces), STATE_PIECE, executor, output);
            }
            Kind::Lookup(packing) => lookup(op, packing, output),
            Kind::Attention(cache_type) => {
                attention(op, cache_type, masks.of(op)).compute(isa, executor, output)
            }
            Kind::Windows(shape) => shape.windows(floats(0), floats(1), executor, output),
            Kind::Convolution(shape) => shape.convolve(floats(0), floats(1), executor, output),
            Kind::DeltaNet => delta_net(op, isa, executor, output),
        }
    }
}

/// Lends the operands of a matmul.
unsafe fn matmul(
    op: &Tensor,
    packing: Packing,
    weights: &[u8],
    biases: Option<&[f32]>,
    user: impl FnOnce(&Matmul),
) {
    // SAFETY: by the module's contract.
    let (inputs, choices) =
        unsafe { (rows(operand(op, 1)), source(op, 2).map(|choices| rows::<i32>(choices))) };
    let experts =
        choices.map(|rows| Vec::from_iter(rows.into_iter().flatten().map(|&expert| expert as usize)));
    user(&Matmul { packing, weights, inputs: &inputs, experts: experts.as_deref(), biases });
}

unsafe fn lookup(op: &Tensor, packing: Packing, output: &mut [f32]) {
    let (table, indices) = (operand(op, 0), operand(op, 1));
    // SAFETY: by the module's contract.
    let (weights, numbers) = unsafe { (packed(table, packing), data::<i32>(indices)) };
    for (place, floats) in output.chunks_exact_mut(shape(table)[0]).enumerate() {
        dequantize(table.type_, &packing.row(weights, numbers[place * indices.nb[0] / 4] as usize), floats);
    }
}

unsafe fn attention<'a>(op: &'a Tensor, cache_type: CacheType, visibility: &'a Visibility) -> Attention<'a> {
    let [key_size, _, heads, _] = shape(operand(op, 0));
    let [value_size, _, kv_heads, _] = shape(operand(op, 2));
    // SAFETY: by the module's contract.
    unsafe {
        Attention {
            heads,
            kv_heads,
            key_size,
            value_size,
            queries: grid(operand(op, 0), [1, 2]),
            cache_type,
            keys: grid(operand(op, 1), [1, 2]),
            values: grid(operand(op, 2), [1, 2]),
            visibility,
            scale: parameter(op, 0),
            softcap: parameter(op, 2),
            sinks: source(op, 4).map(|sinks| data(sinks)),
        }
    }
}

unsafe fn delta_net(op: &Tensor, isa: Isa, executor: &Executor, output: &mut [f32]) {
    let [head_size, heads, tokens, count] = shape(operand(op, 2));
    let sequences = Vec::from_iter((0..count).map(|sequence| {
        let own = |index| {
            let tensor = operand(op, index);
            // SAFETY: by the module's contract. ggml takes only floats here.
            let all: Grid<f32> = unsafe { grid(tensor, [2, 1]) };
            Grid { data: &all.data[sequence * tensor.nb[3] / 4..], ..all }
        };
        DeltaInputs {
            queries: own(0),
            keys: own(1),
            values: own(2),
            gates: own(3).data,
            betas: own(4).data,
            states: own(5).data,
        }
    }));
    let key_heads = shape(operand(op, 1))[1];
    let snapshots = op.op_params[0] as usize;
    DeltaNet { sequences: &sequences, tokens, heads, key_heads, head_size, snapshots }
        .compute(isa, executor, output);
}
