//! The inner loop: a panel of weights by a few tokens.

use crate::{
    executor::CACHE_LINE,
    formats::weights::{Blocks, Format},
    isa::{Integers, Quantized},
};

/// How far beyond the current block weights are fetched, in bytes.
const AHEAD: usize = 1536;

/// 32 of a token's activations, ready for one format.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(super) struct Activations {
    words: [i32; 8],
    scale: f32,
    /// The sum of their values, negated.
    sum: f32,
    /// For each of the weights' scales, what takes the format's offset out of the products.
    corrections: [i32; 2],
}

impl Activations {
    #[inline(always)]
    pub(super) fn new<S: Integers, F: Format>(simd: S, values: &[f32; 32]) -> Self {
        let Quantized { words, scale, sums: [first, second] } = simd.quantize(values);
        let sums = if F::SCALES == 1 { [first + second, 0] } else { [first, second] };
        Self {
            words,
            scale,
            sum: -scale * (first + second) as f32,
            corrections: [-F::OFFSET * sums[0], -F::OFFSET * sums[1]],
        }
    }
}

/// Each token's products with the panel's rows. A token's result does not depend on `N`.
#[inline(always)]
pub(super) fn multiply<S: Integers, F: Format, const N: usize>(
    simd: S,
    panel: &[u8],
    activations: &[Activations],
) -> [[S::F; 2]; N] {
    let parts = F::WEIGHTS / 32;
    let mut totals = [[simd.splat(0.0); 2]; N];
    for (bytes, activations) in
        panel.chunks_exact(2 * S::LANES * F::BYTES).zip(activations.as_chunks::<N>().0.chunks_exact(parts))
    {
        if parts == 1 {
            add_part::<S, F, N>(simd, bytes, 0, &activations[0], &mut totals);
        }
        // By pairs, it is known which nibbles are meant. Written out further, it would overflow the registers.
        for (pair, [first, second]) in activations.as_chunks().0.iter().enumerate() {
            add_part::<S, F, N>(simd, bytes, 2 * pair, first, &mut totals);
            add_part::<S, F, N>(simd, bytes, 2 * pair + 1, second, &mut totals);
        }
    }
    totals
}

/// Adds the products of 32 weights of each row.
#[inline(always)]
fn add_part<S: Integers, F: Format, const N: usize>(
    simd: S,
    bytes: &[u8],
    part: usize,
    tokens: &[Activations; N],
    totals: &mut [[S::F; 2]; N],
) {
    let share = bytes.len() * 32 / F::WEIGHTS;
    if !(S::STREAMS_UNAIDED && N == 1 && F::WEIGHTS == 32) {
        for line in 0..share.div_ceil(CACHE_LINE) {
            simd.prefetch(
                bytes.as_ptr().wrapping_add(bytes.len() + AHEAD + part * share + line * CACHE_LINE),
            );
        }
    }
    let blocks = [Blocks { simd, bytes, side: 0 }, Blocks { simd, bytes, side: 1 }];
    for group in 0..F::SCALES {
        add_group::<S, F, N>(blocks, part, group, tokens, totals);
    }
    for (side, block) in blocks.into_iter().enumerate() {
        let Some(minimum) = F::minimum(block, part) else { break };
        for (totals, token) in totals.iter_mut().zip(tokens) {
            totals[side] = simd.fma(minimum, simd.splat(token.sum), totals[side]);
        }
    }
}

/// Adds the products of the weights that share a scale.
#[inline(always)]
fn add_group<S: Integers, F: Format, const N: usize>(
    blocks: [Blocks<S>; 2],
    part: usize,
    group: usize,
    tokens: &[Activations; N],
    totals: &mut [[S::F; 2]; N],
) {
    let simd = blocks[0].simd;
    let words = 8 / F::SCALES;
    let mut sums = [[simd.splat_word(0); 2]; N];
    for (sums, token) in sums.iter_mut().zip(tokens) {
        *sums = [simd.begin_dot(token.corrections[group]); 2];
    }
    for word in 0..words {
        let word = group * words + word;
        let quants = [F::quants(blocks[0], part, word), F::quants(blocks[1], part, word)];
        for (sums, token) in sums.iter_mut().zip(tokens) {
            let activations = simd.splat_word(token.words[word]);
            for side in 0..2 {
                sums[side] = simd.dot(F::WIDTH, sums[side], quants[side], activations);
            }
        }
    }
    let scales =
        [F::scale(blocks[0], part * F::SCALES + group), F::scale(blocks[1], part * F::SCALES + group)];
    for ((totals, sums), token) in totals.iter_mut().zip(sums).zip(tokens) {
        for side in 0..2 {
            let sum = simd.to_floats(simd.end_dot(F::WIDTH, sums[side], token.corrections[group]));
            totals[side] = simd.fma(sum, simd.mul(scales[side], simd.splat(token.scale)), totals[side]);
        }
    }
}
