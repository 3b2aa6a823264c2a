//! The operands of one attention, and the arithmetic that its single and tiled paths share.

use half::f16;

use crate::{
    executor::Shared,
    formats::{CacheType, Grid},
    isa::Floats,
};

/// The operands of one attention over a batch of tokens.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub tokens: usize,
    /// So many tokens at the end of each run are never tiled. They get the very bits that they would
    /// get in a batch of one, from a team of the same size.
    pub tail: usize,
    pub cells: usize,
    pub heads: usize,
    /// The heads of keys and values. Their number divides `heads`.
    pub kv_heads: usize,
    pub key_size: usize,
    pub value_size: usize,
    pub queries: Grid<'a, f32>,
    pub cache_type: CacheType,
    pub keys: Grid<'a, u8>,
    pub values: Grid<'a, u8>,
    /// A 16-bit float for each token and cell, the same for every head, to add to the score.
    pub mask: Option<Grid<'a, u16>>,
    pub scale: f32,
    /// What scores approach and never pass, or 0.
    pub softcap: f32,
    /// For each head, the score of a further cell whose value is zero.
    pub sinks: Option<&'a [f32]>,
    /// A value for each head, token after token. It is zero for a token that sees no cell.
    pub output: Shared<'a, f32>,
}

impl<'a> Attention<'a> {
    #[inline(always)]
    pub(super) fn group(&self) -> usize {
        self.heads / self.kv_heads
    }

    #[inline(always)]
    pub(super) fn mask_of(&self, token: usize) -> Option<&'a [u16]> {
        self.mask.map(|mask| &mask.data[mask.offset(token, 0)..][..self.cells])
    }

    #[inline(always)]
    pub(super) fn mask_at(&self, token: usize, cell: u32) -> u16 {
        self.mask.map_or(0, |mask| mask.data[mask.offset(token, 0) + cell as usize])
    }

    pub(super) fn bias(&self, token: usize, cell: u32) -> f32 {
        f16::from_bits(self.mask_at(token, cell)).to_f32()
    }

    /// Scales and caps the product of a query and a key.
    #[inline(always)]
    pub(super) fn score<S: Floats>(&self, simd: S, product: S::F) -> S::F {
        if self.softcap == 0.0 {
            return simd.mul(product, simd.splat(self.scale));
        }
        simd.mul(
            simd.tanh(simd.mul(product, simd.splat(self.scale / self.softcap))),
            simd.splat(self.softcap),
        )
    }

    /// What turns a weighted sum into the result. Weights are relative to that of the `highest` score.
    #[inline(always)]
    pub(super) fn normalizer(&self, head: usize, highest: f32, weights: f32) -> f32 {
        if weights == 0.0 {
            0.0
        } else {
            1.0 / (weights + self.sinks.map_or(0.0, |sinks| (sinks[head] - highest).exp()))
        }
    }

    /// # Safety
    ///
    /// No other member of the team takes the output of this token and head.
    #[inline(always)]
    pub(super) unsafe fn output_of(&self, token: usize, head: usize) -> &'a mut [f32] {
        // SAFETY: by the contract.
        unsafe { self.output.part((token * self.heads + head) * self.value_size, self.value_size) }
    }
}
