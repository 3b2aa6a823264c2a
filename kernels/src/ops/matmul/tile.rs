//! The inner loop: a panel of weights by a few tokens.

use crate::{
    executor::Plain,
    formats::weights::{Blocks, Format, GREATEST_WIDE, greatest_size, store_wide},
    isa::{Integers, Quantized, Width},
};

/// The activations of a token that meet one part of a block, ready for one format.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub(super) struct Activations {
    pub words: [i32; 8],
    pub scale: f32,
    /// The sum of their values, negated.
    pub sum: f32,
    /// For each of the weights' scales, what takes the format's offset out of the products.
    corrections: [i32; 2],
}

// SAFETY: it is twelve numbers of four bytes.
unsafe impl Plain for Activations {}

impl Activations {
    /// Rounds 32 values, which make one part or two.
    #[inline(always)]
    pub(super) fn round<S: Integers, F: Format>(
        simd: S,
        values: &[f32; 32],
        in_pairs: bool,
        parts: &mut [Self],
    ) {
        if F::WIDTH != Width::Wide {
            parts[0] = Self::bytes::<S, F>(simd, values, in_pairs);
            return;
        }
        let greatest = greatest_size(simd, values);
        let mut quants = [0; 64];
        store_wide(simd, values, if greatest > 1e-30 { GREATEST_WIDE / greatest } else { 0.0 }, &mut quants);
        for (part, bytes) in parts[..2].iter_mut().zip(quants.as_chunks::<32>().0) {
            for (word, &bytes) in part.words.iter_mut().zip(bytes.as_chunks().0) {
                *word = i32::from_le_bytes(bytes);
            }
            part.scale = greatest * (1.0 / GREATEST_WIDE);
        }
    }

    #[inline(always)]
    fn bytes<S: Integers, F: Format>(simd: S, values: &[f32; 32], in_pairs: bool) -> Self {
        let quantized = simd.quantize(values, S::SATURATES && in_pairs);
        let Quantized { words, scale, sums: [first, second] } = quantized;
        let corrections = simd.corrections(F::WIDTH, &quantized, F::OFFSET, F::SCALES);
        Self { words, scale, sum: -scale * (first + second) as f32, corrections }
    }

    #[inline(always)]
    fn correction<F: Format>(&self, group: usize) -> i32 {
        if F::OFFSET == 0 { 0 } else { self.corrections[group] }
    }
}

/// Each token's products with the panel's rows. A token's result depends neither on `N` nor on whether the
/// panel was unpacked. `prefetch` is called with the index of each part.
#[inline(always)]
pub(super) fn multiply<S: Integers, F: Format, const N: usize>(
    simd: S,
    panel: &[u8],
    mut tokens: [&[Activations]; N],
    prefetch: impl Fn(usize),
) -> [[S::F; 2]; N] {
    let parts = F::WEIGHTS / F::PART;
    let blocks = panel.chunks_exact(2 * S::LANES * F::BYTES);
    // With one length for all, one check of an index serves all.
    for token in &mut tokens {
        *token = &token[..blocks.len() * parts];
    }
    let mut totals = [[simd.splat(0.0); 2]; N];
    for (block, bytes) in blocks.enumerate() {
        let first = block * parts;
        let mut own = tokens;
        for token in &mut own {
            *token = &token[first..][..parts];
        }
        if F::WIDTH == Width::Wide {
            prefetch(first);
            prefetch(first + 1);
            add_wide_block::<S, F, N>(simd, bytes, [&each_at(&own, 0), &each_at(&own, 1)], &mut totals);
        } else if parts == 1 {
            prefetch(first);
            add_part::<S, F, N>(simd, bytes, 0, &each_at(&own, 0), &mut totals);
        } else if N == 1 {
            add_half::<S, F, N>(simd, bytes, [first, 0], &own, &prefetch, &mut totals);
            add_half::<S, F, N>(simd, bytes, [first, 1], &own, &prefetch, &mut totals);
        } else {
            for half in 0..2 {
                add_half::<S, F, N>(simd, bytes, [first, half], &own, &prefetch, &mut totals);
            }
        }
    }
    totals
}

/// Adds four of the eight parts of the block whose parts are counted from `first`. They are written out,
/// so that it is known which bits each has.
#[inline(always)]
fn add_half<S: Integers, F: Format, const N: usize>(
    simd: S,
    bytes: &[u8],
    [first, half]: [usize; 2],
    tokens: &[&[Activations]; N],
    prefetch: &impl Fn(usize),
    totals: &mut [[S::F; 2]; N],
) {
    let part = 4 * half;
    prefetch(first + part);
    add_part::<S, F, N>(simd, bytes, part, &each_at(tokens, part), totals);
    prefetch(first + part + 1);
    add_part::<S, F, N>(simd, bytes, part + 1, &each_at(tokens, part + 1), totals);
    prefetch(first + part + 2);
    add_part::<S, F, N>(simd, bytes, part + 2, &each_at(tokens, part + 2), totals);
    prefetch(first + part + 3);
    add_part::<S, F, N>(simd, bytes, part + 3, &each_at(tokens, part + 3), totals);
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

/// Adds the products of a block whose two parts share a scale.
#[inline(always)]
fn add_wide_block<S: Integers, F: Format, const N: usize>(
    simd: S,
    bytes: &[u8],
    [first, second]: [&[&Activations; N]; 2],
    totals: &mut [[S::F; 2]; N],
) {
    let blocks = [Blocks { simd, bytes, side: 0 }, Blocks { simd, bytes, side: 1 }];
    let mut sums = [[simd.splat_word(0); 2]; N];
    add_words::<S, F, N>(blocks, 0, 0, first, &mut sums);
    add_words::<S, F, N>(blocks, 0, 4, first, &mut sums);
    add_words::<S, F, N>(blocks, 1, 0, second, &mut sums);
    add_words::<S, F, N>(blocks, 1, 4, second, &mut sums);
    add_scaled::<S, F, N>(blocks, 0, 0, first, sums, totals);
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
    add_group::<S, F, N>(blocks, part, 0, tokens, totals);
    if F::SCALES == 2 {
        add_group::<S, F, N>(blocks, part, 1, tokens, totals);
    }
    if F::HAS_MINIMUM {
        for (side, block) in blocks.into_iter().enumerate() {
            let minimum = F::minimum(block, part);
            for (totals, token) in totals.iter_mut().zip(tokens) {
                totals[side] = simd.fma(minimum, simd.splat(token.sum), totals[side]);
            }
        }
    }
    if F::WEIGHTS > F::PART {
        totals.as_flattened_mut().iter_mut().for_each(|total| *total = simd.settle(*total));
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
    let mut sums = [[simd.splat_word(0); 2]; N];
    for (sums, token) in sums.iter_mut().zip(tokens) {
        *sums = [simd.begin_dot(F::WIDTH, token.correction::<F>(group)); 2];
    }
    // Parts share words. Reading those again is cheaper than keeping them, for which there are too few registers.
    let bytes = if F::WEIGHTS > F::PART { unrecognisable(blocks[0].bytes) } else { blocks[0].bytes };
    let quants = [Blocks { simd, bytes, side: 0 }, Blocks { simd, bytes, side: 1 }];
    add_words::<S, F, N>(quants, part, 4 * group, tokens, &mut sums);
    if F::SCALES == 1 {
        add_words::<S, F, N>(quants, part, 4, tokens, &mut sums);
    }
    add_scaled::<S, F, N>(blocks, part, group, tokens, sums, totals);
}

#[inline(always)]
fn add_scaled<S: Integers, F: Format, const N: usize>(
    blocks: [Blocks<S>; 2],
    part: usize,
    group: usize,
    tokens: &[&Activations; N],
    sums: [[S::I; 2]; N],
    totals: &mut [[S::F; 2]; N],
) {
    let simd = blocks[0].simd;
    let scales =
        [F::scale(blocks[0], part * F::SCALES + group), F::scale(blocks[1], part * F::SCALES + group)];
    for ((totals, sums), token) in totals.iter_mut().zip(sums).zip(tokens) {
        for side in 0..2 {
            let sum = simd.to_floats(simd.end_dot(F::WIDTH, sums[side]));
            totals[side] = simd.fma(sum, simd.mul(scales[side], simd.splat(token.scale)), totals[side]);
        }
    }
}

/// The same bytes, but the compiler cannot tell.
#[inline(always)]
fn unrecognisable(bytes: &[u8]) -> &[u8] {
    let mut start = bytes.as_ptr();
    // SAFETY: there is no instruction, so the pointer is unchanged.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) start, options(readonly, nostack, preserves_flags));
        std::slice::from_raw_parts(start, bytes.len())
    }
}

/// Adds the products of four words of quants. As a loop, the compiler leaves it rolled if a format is costly,
/// and the sums then lie in memory.
#[inline(always)]
fn add_words<S: Integers, F: Format, const N: usize>(
    blocks: [Blocks<S>; 2],
    part: usize,
    first: usize,
    tokens: &[&Activations; N],
    sums: &mut [[S::I; 2]; N],
) {
    add_word::<S, F, N>(blocks, part, first, tokens, sums);
    add_word::<S, F, N>(blocks, part, first + 1, tokens, sums);
    add_word::<S, F, N>(blocks, part, first + 2, tokens, sums);
    add_word::<S, F, N>(blocks, part, first + 3, tokens, sums);
}

#[inline(always)]
fn add_word<S: Integers, F: Format, const N: usize>(
    blocks: [Blocks<S>; 2],
    part: usize,
    word: usize,
    tokens: &[&Activations; N],
    sums: &mut [[S::I; 2]; N],
) {
    let quants = [F::quants(blocks[0], part, word), F::quants(blocks[1], part, word)];
    for (sums, token) in sums.iter_mut().zip(tokens) {
        for side in 0..2 {
            sums[side] = blocks[0].simd.dot(F::WIDTH, sums[side], quants[side], &token.words, word);
        }
    }
}
