//! Reads a node of ggml's graph as a call of a kernel, if it is one.

use std::slice;

use llama_cpp_sys_2::{self as sys, ggml_tensor as Tensor};
use snapserve_kernels::{Attention, CacheType, Grid, Isa, Kernel, Matmul, Packing, Quant, Shared, Team};

use super::state::{BUFFER_TYPE, selection, tail};

pub(in crate::worker::llama) fn quant_id(quant: Quant) -> sys::ggml_type {
    match quant {
        Quant::Q4_0 => sys::GGML_TYPE_Q4_0,
        Quant::Q5_0 => sys::GGML_TYPE_Q5_0,
        Quant::Q8_0 => sys::GGML_TYPE_Q8_0,
        Quant::Q4K => sys::GGML_TYPE_Q4_K,
        Quant::Q6K => sys::GGML_TYPE_Q6_K,
    }
}

pub(in crate::worker::llama) fn cache_type_id(cache_type: CacheType) -> sys::ggml_type {
    match cache_type {
        CacheType::F16 => sys::GGML_TYPE_F16,
        CacheType::Q8_0 => sys::GGML_TYPE_Q8_0,
    }
}

/// How a weight is packed, if it is in our buffer and can be.
///
/// # Safety
///
/// ggml made the tensor, and its buffer is alive.
pub(super) unsafe fn packing(weights: &Tensor) -> Option<Packing> {
    // SAFETY: a tensor's buffer is alive.
    let buffer_type =
        (!weights.buffer.is_null()).then(|| unsafe { sys::ggml_backend_buffer_get_type(weights.buffer) })?;
    let [columns, rows, 1, 1] = shape(weights) else { return None };
    let selection = selection()?;
    let quant = Quant::ALL.into_iter().find(|&quant| quant_id(quant) == weights.type_)?;
    let is_ours = BUFFER_TYPE.get() == Some(&buffer_type.addr()) && weights.view_src.is_null();
    (is_ours && selection.kernels.contains(&Kernel::Matmul(quant)))
        .then(|| Packing::new(selection.isa, quant, rows, columns))?
}

pub(super) struct Node<'a> {
    op: &'a Tensor,
    kind: Kind,
}

enum Kind {
    Matmul(Packing),
    /// The token embeddings are often the output layer too. If both uses are ours, they are resident once.
    Lookup(Packing),
    Attention(Isa, CacheType),
}

impl<'a> Node<'a> {
    /// # Safety
    ///
    /// ggml made the node, and its operands are alive.
    pub(super) unsafe fn of(op: &'a Tensor) -> Option<Self> {
        // SAFETY: by the contract.
        let packed_weights = || unsafe { packing(source(op, 0)?) };
        let kind = match op.op {
            sys::GGML_OP_MUL_MAT if has_rows_of(source(op, 1)?, sys::GGML_TYPE_F32) => {
                Kind::Matmul(packed_weights()?)
            }
            // Models take views of some other tables, which could not be read once packed.
            sys::GGML_OP_GET_ROWS if is_named(source(op, 0)?, "token_embd.weight") => {
                Kind::Lookup(packed_weights()?)
            }
            sys::GGML_OP_FLASH_ATTN_EXT => Self::attention(op)?,
            _ => return None,
        };
        Some(Self { op, kind })
    }

    fn attention(op: &Tensor) -> Option<Kind> {
        let queries = source(op, 0)?;
        let keys = source(op, 1)?;
        let values = source(op, 2)?;
        let selection = selection()?;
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
        (is_covered && selection.kernels.contains(&Kernel::attention(tokens)))
            .then_some(Kind::Attention(selection.isa, cache_type))
    }

    fn operand(&self, index: usize) -> &'a Tensor {
        source(self.op, index).expect("it was there when the node was read")
    }

    /// The bytes of scratch memory that it needs.
    pub(super) fn work(&self, threads: usize) -> usize {
        let shape = shape(self.op);
        match self.kind {
            Kind::Matmul(packing) => packing.work(shape[1..].iter().product(), threads),
            Kind::Lookup(_) => 0,
            Kind::Attention(..) => Attention::work(shape[2], shape[1], shape[0], threads),
        }
    }

    /// # Safety
    ///
    /// The whole team makes this call, each member once, and the tensors are allocated.
    pub(super) unsafe fn compute(&self, team: &Team) {
        // SAFETY: by the contract. The types were checked when the node was read, and each of these
        // operations gives contiguous floats, which are no operand's.
        unsafe {
            let first = self.operand(0);
            let second = self.operand(1);
            let output = Shared::new(self.op.data.cast(), size(self.op) / size_of::<f32>());
            match self.kind {
                Kind::Matmul(packing) => {
                    let floats = data(second);
                    let [columns, across, down, deep] = shape(second);
                    let [_, a, b, c] = second.nb;
                    let offset = |token: usize| {
                        token % across * a + token / across % down * b + token / across / down * c
                    };
                    let inputs = Vec::from_iter(
                        (0..across * down * deep).map(|token| &floats[offset(token) / 4..][..columns]),
                    );
                    Matmul { packing, weights: data(first), inputs: &inputs, output }.compute(team);
                }
                Kind::Lookup(packing) => {
                    let to_floats =
                        (*sys::ggml_get_type_traits(first.type_)).to_float.expect("each quant has it");
                    let rows = data::<i32>(second);
                    let width = shape(first)[0];
                    for index in team.share(shape(second)[0]) {
                        let row = packing.row(data(first), rows[index * second.nb[0] / 4] as usize);
                        to_floats(
                            row.as_ptr().cast(),
                            output.part(index * width, width).as_mut_ptr(),
                            width as i64,
                        );
                    }
                }
                Kind::Attention(isa, cache_type) => {
                    let [key_size, tokens, heads, _] = shape(first);
                    let [value_size, cells, kv_heads, _] = shape(self.operand(2));
                    let queries = grid(first);
                    let keys = grid(second);
                    let values = grid(self.operand(2));
                    let mask = source(self.op, 3).map(|mask| grid(mask));
                    let sinks = source(self.op, 4).map(|sinks| data(sinks));
                    let scale = parameter(self.op, 0);
                    let softcap = parameter(self.op, 2);
                    Attention {
                        tokens,
                        tail: tail(),
                        cells,
                        heads,
                        kv_heads,
                        key_size,
                        value_size,
                        queries,
                        cache_type,
                        keys,
                        values,
                        mask,
                        scale,
                        softcap,
                        sinks,
                        output,
                    }
                    .compute(isa, team);
                }
            }
        }
    }
}

fn source(op: &Tensor, index: usize) -> Option<&Tensor> {
    // SAFETY: a node's sources outlive it.
    unsafe { op.src[index].as_ref() }
}

fn shape(tensor: &Tensor) -> [usize; 4] {
    tensor.ne.map(|count| count as usize)
}

fn parameter(op: &Tensor, index: usize) -> f32 {
    f32::from_bits(op.op_params[index].cast_unsigned())
}

fn is_named(tensor: &Tensor, name: &str) -> bool {
    tensor
        .name
        .iter()
        .map(|letter| letter.to_ne_bytes()[0])
        .take_while(|&letter| letter != 0)
        .eq(name.bytes())
}

fn has_rows_of(tensor: &Tensor, kind: sys::ggml_type) -> bool {
    // SAFETY: it looks the type up in a table.
    tensor.type_ == kind && tensor.nb[0] == unsafe { sys::ggml_type_size(kind) }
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
unsafe fn grid<T>(tensor: &Tensor) -> Grid<'_, T> {
    // SAFETY: by the contract.
    let data = unsafe { data(tensor) };
    Grid { data, row_stride: tensor.nb[1] / size_of::<T>(), head_stride: tensor.nb[2] / size_of::<T>() }
}
