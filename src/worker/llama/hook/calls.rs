//! Gives a kernel the tensors of a node as its operands.
//!
//! Each function here has the same contract. The kernel covers the node, whose tensors are allocated, and
//! `output` is its result. The whole team makes the call, each member once.

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{
    Attention, CacheType, DeltaInputs, DeltaNet, Grid, Isa, Matmul, Packing, Shared, Team, weigh_rows,
};

use super::{
    state::tail,
    tensor::{data, grid, operand, parameter, row_starts, shape, source},
};

pub(super) unsafe fn matmul(op: &Tensor, packing: Packing, output: Shared<f32>, team: &Team) {
    /// # Safety
    ///
    /// As for [`data`]. A `T` has four bytes.
    unsafe fn rows<'a, T: 'a>(tensor: &'a Tensor) -> impl Iterator<Item = &'a [T]> {
        // SAFETY: by the contract.
        let all = unsafe { data(tensor) };
        row_starts(tensor).map(|start| &all[start..][..shape(tensor)[0]])
    }
    // SAFETY: by the module's contract.
    unsafe {
        let inputs = Vec::from_iter(rows(operand(op, 1)));
        let experts = source(op, 2)
            .map(|choices| Vec::from_iter(rows::<i32>(choices).flatten().map(|&expert| expert as usize)));
        Matmul {
            packing,
            weights: data(operand(op, 0)),
            inputs: &inputs,
            experts: experts.as_deref(),
            output,
        }
        .compute(team);
    }
}

pub(super) unsafe fn lookup(op: &Tensor, packing: Packing, output: Shared<f32>, team: &Team) {
    let (table, rows) = (operand(op, 0), operand(op, 1));
    let width = shape(table)[0];
    // SAFETY: by the module's contract. Each member writes its own share.
    unsafe {
        let to_floats = (*sys::ggml_get_type_traits(table.type_)).to_float.expect("each quant has it");
        for index in team.share(shape(rows)[0]) {
            let row = packing.row(data(table), data::<i32>(rows)[index * rows.nb[0] / 4] as usize);
            to_floats(row.as_ptr().cast(), output.part(index * width, width).as_mut_ptr(), width as i64);
        }
    }
}

pub(super) unsafe fn weighting(op: &Tensor, output: Shared<f32>, team: &Team) {
    let rows = operand(op, 0);
    // SAFETY: by the module's contract. Rows that ggml wants weighted in place are reached only as the output.
    unsafe {
        let input = (rows.data != op.data).then(|| data(rows));
        weigh_rows(input, data(operand(op, 1)), shape(op)[0], output, team);
    }
}

pub(super) unsafe fn attention<'a>(
    op: &'a Tensor,
    cache_type: CacheType,
    output: Shared<'a, f32>,
) -> Attention<'a> {
    let [key_size, tokens, heads, _] = shape(operand(op, 0));
    let [value_size, cells, kv_heads, _] = shape(operand(op, 2));
    // SAFETY: by the module's contract.
    unsafe {
        Attention {
            tokens,
            tail: tail(),
            cells,
            heads,
            kv_heads,
            key_size,
            value_size,
            queries: grid(operand(op, 0)),
            cache_type,
            keys: grid(operand(op, 1)),
            values: grid(operand(op, 2)),
            mask: source(op, 3).map(|mask| grid(mask)),
            scale: parameter(op, 0),
            softcap: parameter(op, 2),
            sinks: source(op, 4).map(|sinks| data(sinks)),
            output,
        }
    }
}

pub(super) unsafe fn delta_net(op: &Tensor, isa: Isa, output: Shared<f32>, team: &Team) {
    let [head_size, heads, tokens, count] = shape(operand(op, 2));
    let sequences = Vec::from_iter((0..count).map(|sequence| {
        let floats = |index| {
            let tensor = operand(op, index);
            // SAFETY: by the module's contract. ggml takes only floats here.
            unsafe { &data::<f32>(tensor)[sequence * tensor.nb[3] / 4..] }
        };
        let by_token = |index| {
            let [_, head, token, _] = operand(op, index).nb;
            Grid { data: floats(index), row_stride: token / 4, head_stride: head / 4 }
        };
        DeltaInputs {
            queries: by_token(0),
            keys: by_token(1),
            values: by_token(2),
            gates: floats(3),
            betas: floats(4),
            states: floats(5),
        }
    }));
    let key_heads = shape(operand(op, 1))[1];
    let snapshots = op.op_params[0] as usize;
    // SAFETY: by the module's contract.
    unsafe {
        DeltaNet { sequences: &sequences, tokens, heads, key_heads, head_size, snapshots, output }
            .compute(isa, team)
    };
}
