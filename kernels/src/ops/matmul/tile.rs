//! The inner loop: a panel of weights by a few tokens.

use crate::{
    formats::weights::{Blocks, Format},
    isa::{Integers, Quantized},
};

/// 32 of a token's activations, ready for one format.
#[derive(Clone, Copy, Default)]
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

/// Each token's products with the panel's rows. A token's result depends neither on `N` nor on whether the
/// panel was unpacked. `prefetch` is called with the index of each 32 columns.
#[inline(always)]
pub(super) fn multiply<S: Integers, F: Format, const N: usize>(
    simd: S,
    panel: &[u8],
    mut tokens: [&[Activations]; N],
    prefetch: impl Fn(usize),
) -> [[S::F; 2]; N] {
    let parts = F::WEIGHTS / 32;
    let blocks = panel.chunks_exact(2 * S::LANES * F::BYTES);
    // With one length for all, one check of an index serves all.
    for token in &mut tokens {
        *token = &token[..blocks.len() * parts];
    }
    let mut totals = [[simd.splat(0.0); 2]; N];
    for (block, bytes) in blocks.enumerate() {
        // By pairs, it is known which nibbles are meant. Written out further, it would overflow the registers.
        for pair in 0..parts.div_ceil(2) {
            let index = block * parts + 2 * pair;
            prefetch(index);
            add_part::<S, F, N>(simd, bytes, 2 * pair, &each_at(&tokens, index), &mut totals);
            if parts > 1 {
                prefetch(index + 1);
                add_part::<S, F, N>(simd, bytes, 2 * pair + 1, &each_at(&tokens, index + 1), &mut totals);
            }
        }
    }
    totals
}

/// The compiler does not always inline an array's `map`, and a call would push every total out to memory.
#[inline(always)]
fn each_at<'a, const N: usize>(tokens: &[&'a [Activations]; N], index: usize) -> [&'a Activations; N] {
    let mut parts = [&tokens[0][index]; N];
    for (part, token) in parts.iter_mut().zip(tokens) {
        *part = &token[index];
    }
    parts
}

/// Adds the products of 32 weights of each row.
#[inline(always)]
fn add_part<S: Integers, F: Format, const N: usize>(
    simd: S,
    bytes: &[u8],
    part: usize,
    tokens: &[&Activations; N],
    totals: &mut [[S::F; 2]; N],
) {
    let blocks = [Blocks { simd, bytes, side: 0 }, Blocks { simd, bytes, side: 1 }];
    for group in 0..F::SCALES {
        add_group::<S, F, N>(blocks, part, group, tokens, totals);
    }
    if F::HAS_MINIMUM {
        for (side, block) in blocks.into_iter().enumerate() {
            let minimum = F::minimum(block, part);
            for (totals, token) in totals.iter_mut().zip(tokens) {
                totals[side] = simd.fma(minimum, simd.splat(token.sum), totals[side]);
            }
        }
    }
}

/// Adds the products of the weights that share a scale.
#[inline(always)]
fn add_group<S: Integers, F: Format, const N: usize>(
    blocks: [Blocks<S>; 2],
    part: usize,
    group: usize,
    tokens: &[&Activations; N],
    totals: &mut [[S::F; 2]; N],
) {
    let simd = blocks[0].simd;
    let words = 8 / F::SCALES;
    let mut sums = [[simd.splat_word(0); 2]; N];
    for (sums, token) in sums.iter_mut().zip(tokens) {
        *sums = [simd.begin_dot(token.corrections[group]); 2];
    }
    // The compiler leaves a loop over the words rolled if a format is costly, and the sums then lie in memory.
    let first = group * words;
    add_words::<S, F, N>(blocks, part, first, tokens, &mut sums);
    add_words::<S, F, N>(blocks, part, first + 2, tokens, &mut sums);
    if words == 8 {
        add_words::<S, F, N>(blocks, part, 4, tokens, &mut sums);
        add_words::<S, F, N>(blocks, part, 6, tokens, &mut sums);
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

/// Adds the products of two words of quants.
#[inline(always)]
fn add_words<S: Integers, F: Format, const N: usize>(
    blocks: [Blocks<S>; 2],
    part: usize,
    first: usize,
    tokens: &[&Activations; N],
    sums: &mut [[S::I; 2]; N],
) {
    let simd = blocks[0].simd;
    for word in 0..2 {
        let word = first + word;
        let quants = [F::quants(blocks[0], part, word), F::quants(blocks[1], part, word)];
        for (sums, token) in sums.iter_mut().zip(tokens) {
            let activations = simd.splat_word(token.words[word]);
            for side in 0..2 {
                sums[side] = simd.dot(F::WIDTH, sums[side], quants[side], activations);
            }
        }
    }
}
