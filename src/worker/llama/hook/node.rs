//! Tells whether a node of ggml's graph is one that a selected kernel covers.

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{
    Attention, CacheType, Convolution, DeltaNet, Isa, Kernel, Matmul, Packing, Quant, Shared, TAPS, Team,
};

use super::{
    calls,
    state::{BUFFER_TYPE, selection},
    tensor::{
        cache_type_id, data, has_rows_of, is_dense, is_named, operand, parameter, quant_id, shape, size,
        source,
    },
};

/// How a weight is packed, if it is in our buffer and can be.
///
/// # Safety
///
/// ggml made the tensor, and its buffer is alive.
pub(super) unsafe fn packing(weights: &Tensor) -> Option<Packing> {
    // SAFETY: a tensor's buffer is alive.
    let buffer_type =
        (!weights.buffer.is_null()).then(|| unsafe { sys::ggml_backend_buffer_get_type(weights.buffer) })?;
    let [columns, rows, experts, 1] = shape(weights) else { return None };
    let quant = Quant::ALL.into_iter().find(|&quant| quant_id(quant) == weights.type_)?;
    let is_ours = BUFFER_TYPE.get() == Some(&buffer_type.addr()) && weights.view_src.is_null();
    let isa = selected(if experts == 1 { Kernel::Matmul(quant) } else { Kernel::Experts })?;
    Packing::new(isa, quant, rows, columns).filter(|_| is_ours)
}

pub(super) struct Node<'a> {
    op: &'a Tensor,
    kind: Kind,
}

enum Kind {
    Matmul(Packing),
    /// The token embeddings are often the output layer too. If both uses are ours, they are resident once.
    Lookup(Packing),
    Weighting,
    Attention(Isa, CacheType),
    Windows(Convolution),
    Convolution(Convolution),
    DeltaNet(Isa),
}

impl<'a> Node<'a> {
    /// # Safety
    ///
    /// ggml made the node, and its operands are alive.
    pub(super) unsafe fn of(op: &'a Tensor) -> Option<Self> {
        // SAFETY: by the contract.
        let packed_weights = || unsafe { packing(source(op, 0)?) };
        let kind = match op.op {
            sys::GGML_OP_MUL_MAT | sys::GGML_OP_MUL_MAT_ID if Self::is_plain_product(op) => {
                Kind::Matmul(packed_weights()?)
            }
            // Models take views of some other tables, which could not be read once packed.
            sys::GGML_OP_GET_ROWS if is_named(source(op, 0)?, "token_embd.weight") => {
                Kind::Lookup(packed_weights()?)
            }
            sys::GGML_OP_MUL => Self::weighting(op)?,
            sys::GGML_OP_FLASH_ATTN_EXT => Self::attention(op)?,
            sys::GGML_OP_CONCAT => Self::windows(op)?,
            sys::GGML_OP_SSM_CONV => Self::convolution(op)?,
            sys::GGML_OP_GATED_DELTA_NET => Self::delta_net(op)?,
            _ => return None,
        };
        Some(Self { op, kind })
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

    fn weighting(op: &Tensor) -> Option<Kind> {
        let [_, used, tokens, more] = shape(op);
        let factors = source(op, 1)?;
        let is_covered = shape(factors) == [1, used, tokens, more]
            && [op, source(op, 0)?, factors].iter().all(|tensor| is_dense(tensor, [0, 1, 2, 3]))
            && shape(op)[0] > 1;
        is_covered.then(|| selected(Kernel::Experts))?.map(|_| Kind::Weighting)
    }

    fn attention(op: &Tensor) -> Option<Kind> {
        let queries = source(op, 0)?;
        let keys = source(op, 1)?;
        let values = source(op, 2)?;
        let cache_type = CacheType::ALL
            .into_iter()
            .find(|&kind| [keys, values].iter().all(|cache| has_rows_of(cache, cache_type_id(kind))))?;
        let [key_size, tokens, _, 1] = shape(queries) else { return None };
        let [value_size, _, kv_heads, 1] = shape(values) else { return None };
        let has_plain_mask = source(op, 3)
            .is_none_or(|mask| has_rows_of(mask, sys::GGML_TYPE_F16) && shape(mask)[2..] == [1, 1]);
        let has_alibi = parameter(op, 1) != 0.0;
        let is_covered = has_rows_of(queries, sys::GGML_TYPE_F32)
            && shape(keys)[2] == kv_heads
            && Attention::covers(key_size)
            && Attention::covers(value_size)
            && has_plain_mask
            && !has_alibi;
        selected(Kernel::attention(tokens)).filter(|_| is_covered).map(|isa| Kind::Attention(isa, cache_type))
    }

    /// A recurrent layer joins each channel's earlier values to its transposed inputs.
    fn windows(op: &Tensor) -> Option<Kind> {
        let (earlier, inputs) = (source(op, 0)?, source(op, 1)?);
        let [tokens, channels, sequences, 1] = shape(inputs) else { return None };
        let is_covered = shape(earlier) == [TAPS - 1, channels, sequences, 1]
            && shape(op)[0] == TAPS - 1 + tokens
            && is_dense(earlier, [0, 1, 2, 3])
            && is_dense(inputs, [1, 0, 2, 3]);
        selected(Kernel::Convolution).filter(|_| is_covered)?;
        Convolution::new(channels, tokens, sequences).map(Kind::Windows)
    }

    fn convolution(op: &Tensor) -> Option<Kind> {
        let (windows, weights) = (source(op, 0)?, source(op, 1)?);
        let [channels, tokens, sequences, _] = shape(op);
        let is_covered = shape(weights)[0] == TAPS
            && [windows, weights].iter().all(|tensor| is_dense(tensor, [0, 1, 2, 3]));
        selected(Kernel::Convolution).filter(|_| is_covered)?;
        Convolution::new(channels, tokens, sequences).map(Kind::Convolution)
    }

    /// Kimi's variant has a gate for each column of the state, and is left to ggml.
    fn delta_net(op: &Tensor) -> Option<Kind> {
        let [head_size, _, _, sequences] = shape(source(op, 2)?);
        let keys = shape(source(op, 1)?);
        let is_covered = DeltaNet::covers(head_size)
            && shape(source(op, 0)?) == keys
            && [keys[0], keys[3]] == [head_size, sequences]
            && shape(source(op, 3)?)[0] == 1;
        selected(Kernel::DeltaNet).filter(|_| is_covered).map(Kind::DeltaNet)
    }

    pub(super) fn has_packed_weights(&self) -> bool {
        matches!(self.kind, Kind::Matmul(_) | Kind::Lookup(_))
    }

    /// The bytes of scratch memory that it needs.
    pub(super) fn work(&self, threads: usize) -> usize {
        let [size, heads, tokens, _] = shape(self.op);
        match self.kind {
            Kind::Matmul(packing) => {
                Matmul::work(packing, shape(operand(self.op, 1))[1..].iter().product(), threads)
            }
            Kind::Attention(..) => Attention::work(tokens, heads, size, threads),
            Kind::DeltaNet(_) => DeltaNet::work(threads),
            Kind::Lookup(_) | Kind::Weighting | Kind::Windows(_) | Kind::Convolution(_) => 0,
        }
    }

    /// # Safety
    ///
    /// The whole team makes this call, each member once, and the tensors are allocated.
    pub(super) unsafe fn compute(&self, team: &Team) {
        let op = self.op;
        // SAFETY: by the contract. The types were checked when the node was read, and each of these
        // operations gives contiguous floats. Only a weighting's may be an operand's.
        unsafe {
            let output = Shared::new(op.data.cast(), size(op) / size_of::<f32>());
            let floats = |index| data(operand(op, index));
            match self.kind {
                Kind::Matmul(packing) => calls::matmul(op, packing, output, team),
                Kind::Lookup(packing) => calls::lookup(op, packing, output, team),
                Kind::Attention(isa, cache_type) => {
                    calls::attention(op, cache_type, output).compute(isa, team)
                }
                Kind::Weighting => calls::weighting(op, output, team),
                Kind::Windows(shape) => shape.windows(floats(0), floats(1), output, team),
                Kind::Convolution(shape) => shape.convolve(floats(0), floats(1), output, team),
                Kind::DeltaNet(isa) => calls::delta_net(op, isa, output, team),
            }
        }
    }
}

/// The instruction set of a kernel, if that is selected.
fn selected(kernel: Kernel) -> Option<Isa> {
    selection().filter(|selection| selection.kernels.contains(&kernel)).map(|selection| selection.isa)
}
