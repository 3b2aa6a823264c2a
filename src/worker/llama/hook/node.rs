//! Tells whether a node of ggml's graph is one that our kernels cover.

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{Attention, CacheType, Convolution, DeltaNet, Isa, Packing, RowOperation, TAPS};

use super::{
    state::selection,
    tensor::{
        Storage, cache_type_id, elements, has_rows_of, is_contiguous, is_named, is_transposed_floats,
        operand, parameter, quant_of, shape, source, storage,
    },
};

/// Weights that were not packed as they loaded, such as a projector's, are packed for a batch of so many tokens.
const WORTH_PACKING: usize = 64;
/// They may then take this much scratch memory.
const MOST_SCRATCH: usize = 64 << 20;

/// The floats of a state that are copied at once.
pub(super) const STATE_PIECE: usize = 2048;

/// How the selected kernels want these weights.
pub(in crate::worker::llama) fn packing(weights: &Tensor) -> Option<Packing> {
    let [columns, rows, _, 1] = shape(weights) else { return None };
    Packing::new(selection()?, quant_of(weights)?, rows, columns).filter(|_| weights.view_src.is_null())
}

pub(super) struct Node<'a> {
    pub op: &'a Tensor,
    pub isa: Isa,
    pub kind: Kind,
    /// The vectors of the following nodes that it takes in, which multiply each row and add to it.
    pub weights: Option<&'a Tensor>,
    pub biases: Option<&'a Tensor>,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Matmul(Packing),
    PackAndMatmul(Packing),
    /// The token embeddings are often the output layer too. If both uses are ours, they are resident once.
    Lookup(Packing),
    /// The states of a recurrent layer, which are rows of a table. ggml gives each to one thread.
    States,
    Weighting,
    Normalization,
    Gelu,
    Attention(CacheType),
    Windows(Convolution),
    Convolution(Convolution),
    DeltaNet,
}

impl<'a> Node<'a> {
    /// `chain` has the nodes that follow, for as long as each is the only user of the one before it.
    pub(super) fn of(op: &'a Tensor, mut chain: impl Iterator<Item = &'a Tensor>) -> Option<Self> {
        let kind = match op.op {
            sys::GGML_OP_GET_ROWS if are_states(op) => Kind::States,
            sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID | sys::GGML_OP_GET_ROWS => with_weights(op)?,
            sys::GGML_OP_MUL if is_weighting(op) => Kind::Weighting,
            sys::GGML_OP_NORM | sys::GGML_OP_RMS_NORM if is_on_rows(op) => Kind::Normalization,
            sys::GGML_OP_UNARY | sys::GGML_OP_GLU if is_gelu(op) => Kind::Gelu,
            sys::GGML_OP_FLASH_ATTN_EXT => attention(op)?,
            sys::GGML_OP_CONCAT => windows(op)?,
            sys::GGML_OP_SSM_CONV => convolution(op)?,
            sys::GGML_OP_GATED_DELTA_NET if is_delta_net(op) => Kind::DeltaNet,
            _ => return None,
        };
        let is_norm = matches!(kind, Kind::Normalization);
        let weights = is_norm.then(|| next_vector(op, sys::GGML_OP_MUL, &mut chain)).flatten();
        let takes_biases = weights.is_some() || op.op == sys::GGML_OP_MUL_MAT;
        let biases = takes_biases.then(|| next_vector(op, sys::GGML_OP_ADD, &mut chain)).flatten();
        Some(Self { op, isa: selection()?, kind, weights, biases })
    }

    pub(super) fn reads_packed_weights(op: &Tensor) -> bool {
        matches!(with_weights(op), Some(Kind::Matmul(_) | Kind::Lookup(_)))
    }

    /// How many of the graph's nodes it computes.
    pub(super) fn nodes(&self) -> usize {
        1 + self.weights.iter().chain(&self.biases).count()
    }
}

fn with_weights(op: &Tensor) -> Option<Kind> {
    let weights = source(op, 0)?;
    let packing = packing(weights)?;
    match (op.op, storage(weights)) {
        (sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID, Storage::Packed) if is_plain_product(op) => {
            Some(Kind::Matmul(packing))
        }
        (sys::GGML_OP_MUL_MAT, Storage::Plain)
            if is_plain_product(op) && is_contiguous(weights, weights.type_) =>
        {
            let tokens = elements(op) / shape(op)[0];
            (tokens >= WORTH_PACKING && packing.bytes() <= MOST_SCRATCH)
                .then_some(Kind::PackAndMatmul(packing))
        }
        // Models take views of some other tables, which could not be read once packed.
        (sys::GGML_OP_GET_ROWS, Storage::Packed) if is_named(weights, "token_embd.weight") => {
            Some(Kind::Lookup(packing))
        }
        _ => None,
    }
}

/// A token has one input for all of its experts, or one for each. Without experts there is one matrix.
fn is_plain_product(op: &Tensor) -> bool {
    let inputs = operand(op, 1);
    let is_plain = match source(op, 2) {
        Some(choices) => {
            has_rows_of(choices, sys::GGML_TYPE_I32) && [1, shape(choices)[0]].contains(&shape(inputs)[1])
        }
        None => shape(operand(op, 0))[2] == 1,
    };
    is_plain && has_rows_of(inputs, sys::GGML_TYPE_F32)
}

fn has_floats(tensor: &Tensor) -> bool {
    is_contiguous(tensor, sys::GGML_TYPE_F32)
}

fn is_on_rows(op: &Tensor) -> bool {
    has_floats(op) && has_rows_of(operand(op, 0), sys::GGML_TYPE_F32) && RowOperation::covers(shape(op)[0])
}

fn are_states(op: &Tensor) -> bool {
    let [width, _, 1, 1] = shape(op) else { return false };
    width > 8 * STATE_PIECE
        && width.is_multiple_of(STATE_PIECE)
        && has_rows_of(operand(op, 1), sys::GGML_TYPE_I32)
        && is_on_rows(op)
}

fn is_weighting(op: &Tensor) -> bool {
    let [_, used, tokens, more] = shape(op);
    let factors = operand(op, 1);
    shape(factors) == [1, used, tokens, more] && has_floats(factors) && is_on_rows(op)
}

/// The vector of the next node, if that is of this `kind` and applies it to each row of the result in place.
fn next_vector<'a>(
    op: &Tensor,
    kind: sys::ggml_op,
    chain: &mut impl Iterator<Item = &'a Tensor>,
) -> Option<&'a Tensor> {
    let next = chain.next().filter(|next| next.op == kind && next.data == op.data && has_floats(next))?;
    source(next, 1).filter(|vector| {
        shape(vector) == [shape(op)[0], 1, 1, 1] && has_floats(vector) && vector.data != op.data
    })
}

fn is_gelu(op: &Tensor) -> bool {
    let function = i64::from(op.op_params[0]);
    let is_covered = match source(op, 1) {
        None => op.op == sys::GGML_OP_UNARY && function == i64::from(sys::GGML_UNARY_OP_GELU),
        Some(other) => {
            function == i64::from(sys::GGML_GLU_OP_GEGLU) && has_rows_of(other, sys::GGML_TYPE_F32)
        }
    };
    is_covered && is_on_rows(op)
}

fn attention(op: &Tensor) -> Option<Kind> {
    let queries = source(op, 0)?;
    let keys = source(op, 1)?;
    let values = source(op, 2)?;
    let cache_type = CacheType::ALL
        .into_iter()
        .find(|&kind| [keys, values].iter().all(|cache| has_rows_of(cache, cache_type_id(kind))))?;
    let [key_size, _, _, 1] = shape(queries) else { return None };
    let [value_size, _, kv_heads, 1] = shape(values) else { return None };
    let has_plain_mask =
        source(op, 3).is_none_or(|mask| has_rows_of(mask, sys::GGML_TYPE_F16) && shape(mask)[2..] == [1, 1]);
    let has_alibi = parameter(op, 1) != 0.0;
    let is_covered = has_rows_of(queries, sys::GGML_TYPE_F32)
        && shape(keys)[2] == kv_heads
        && Attention::covers(key_size, value_size)
        && has_plain_mask
        && !has_alibi;
    is_covered.then_some(Kind::Attention(cache_type))
}

/// A recurrent layer joins each channel's earlier values to its transposed inputs.
fn windows(op: &Tensor) -> Option<Kind> {
    let (earlier, inputs) = (source(op, 0)?, source(op, 1)?);
    let [tokens, channels, sequences, 1] = shape(inputs) else { return None };
    let is_covered = shape(earlier) == [TAPS - 1, channels, sequences, 1]
        && shape(op)[0] == TAPS - 1 + tokens
        && has_floats(earlier)
        && is_transposed_floats(inputs);
    Convolution::new(channels, tokens, sequences).filter(|_| is_covered).map(Kind::Windows)
}

fn convolution(op: &Tensor) -> Option<Kind> {
    let (windows, weights) = (source(op, 0)?, source(op, 1)?);
    let [channels, tokens, sequences, _] = shape(op);
    let is_covered = shape(weights)[0] == TAPS && has_floats(windows) && has_floats(weights);
    Convolution::new(channels, tokens, sequences).filter(|_| is_covered).map(Kind::Convolution)
}

/// Kimi's variant has a gate for each column of the state, and is left to ggml.
fn is_delta_net(op: &Tensor) -> bool {
    let [head_size, _, _, sequences] = shape(operand(op, 2));
    let keys = shape(operand(op, 1));
    DeltaNet::covers(head_size)
        && shape(operand(op, 0)) == keys
        && [keys[0], keys[3]] == [head_size, sequences]
        && shape(operand(op, 3))[0] == 1
}
