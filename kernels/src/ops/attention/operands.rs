//! The operands of one attention, and the arithmetic that its single and tiled paths share.

use std::f32::consts::LOG2_E;

use super::visibility::Visibility;
use crate::{
    executor::Shared,
    formats::{CacheType, Grid, cache::STRIP},
    isa::Floats,
};

/// The reference of a query that has seen no cell yet.
pub(super) const LOWEST_REFERENCE: f32 = -1e29;

/// The operands of one attention over a batch of tokens.
#[derive(Clone, Copy)]
pub struct Attention<'a> {
    pub heads: usize,
    /// The heads of keys and values. Their number divides `heads`.
    pub kv_heads: usize,
    pub key_size: usize,
    pub value_size: usize,
    pub queries: Grid<'a, f32>,
    pub cache_type: CacheType,
    pub keys: Grid<'a, u8>,
    pub values: Grid<'a, u8>,
    pub visibility: &'a Visibility<'a>,
    pub scale: f32,
    /// What scores approach and never pass, or 0.
    pub softcap: f32,
    /// For each head, the score of a further cell whose value is zero.
    pub sinks: Option<&'a [f32]>,
}

impl Attention<'_> {
    #[inline(always)]
    pub(super) fn group(&self) -> usize {
        self.heads / self.kv_heads
    }

    /// The base-2 logarithm of a weight, from the product of a query and a key, and from the mask.
    #[inline(always)]
    pub(super) fn score<S: Floats>(&self, simd: S, product: S::F, bias: Option<S::F>) -> S::F {
        let score = if self.softcap == 0.0 {
            simd.mul(product, simd.splat(self.scale * LOG2_E))
        } else {
            let capped = simd.tanh(simd.mul(product, simd.splat(self.scale / self.softcap)));
            simd.mul(capped, simd.splat(self.softcap * LOG2_E))
        };
        match bias {
            // A hidden cell's score is finite, and far below any reference.
            Some(bias) => {
                simd.max(simd.splat(10.0 * LOWEST_REFERENCE), simd.fma(bias, simd.splat(LOG2_E), score))
            }
            None => score,
        }
    }

    /// What turns a weighted sum into the result. `total` is the sum of the weights.
    #[inline(always)]
    pub(super) fn normalizer(&self, head: usize, reference: f32, total: f32) -> f32 {
        if total == 0.0 {
            0.0
        } else {
            1.0 / (total + self.sinks.map_or(0.0, |sinks| (sinks[head] * LOG2_E - reference).exp2()))
        }
    }

    /// The part of `output` that holds a head's result, from its `first` number on.
    ///
    /// # Safety
    ///
    /// No other task takes that part.
    #[inline(always)]
    pub(super) unsafe fn result<'a>(
        &self,
        output: Shared<'a, f32>,
        (token, head): (usize, usize),
        first: usize,
        count: usize,
    ) -> &'a mut [f32] {
        // SAFETY: by the contract.
        unsafe { output.part((token * self.heads + head) * self.value_size + first, count) }
    }
}

/// Two to the power of `score - reference`. The reference is a whole number, and changes only the exponent.
#[inline(always)]
pub(super) fn weight<S: Floats>(simd: S, score: S::F, reference: S::F) -> S::F {
    let whole = simd.round(score);
    simd.mul(simd.exp2_fraction(simd.sub(score, whole)), simd.exp2_whole(simd.sub(whole, reference)))
}

/// The first number of a strip of a head of this size. The last strip overlaps the one before it, if it has to.
#[inline(always)]
pub(super) fn strip_start(strip: usize, size: usize) -> usize {
    (strip * STRIP).min(size.saturating_sub(STRIP))
}
