//! ARM's inner loop for many tokens: a panel of unpacked weights by two pairs of tokens.
//!
//! It does the arithmetic of [`tile`](super::tile), so a token gets the same bits from both. A pair has four
//! vectors of sums. With `sdot` each has four rows of one token, and with `smmla` two rows of both tokens.

use std::arch::aarch64::{float32x4_t, int32x4_t};

use super::tile::Activations;
use crate::{
    executor::Plain,
    formats::weights::{Blocks, Format},
    isa::{Dotprod, Entry, Floats, I8mm, Integers, Width},
};

/// What the weights have for each of a pair's vectors of sums.
type Vectors = [[u8; 16]; 4];

/// One part of the activations of two tokens.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Pair {
    /// Two vectors for each half of the part.
    words: [[int32x4_t; 2]; 2],
    /// Each token's in turn, twice.
    scales: float32x4_t,
    sums: float32x4_t,
}

// SAFETY: it is six vectors of numbers.
unsafe impl Plain for Pair {}

/// An instruction that multiplies bytes, and the order in which it wants them.
pub(super) trait Multiplier: Entry {
    fn simd(self) -> Dotprod;
    /// Takes two words of each of four rows.
    fn arrange_rows(self, words: [int32x4_t; 2]) -> [int32x4_t; 2];
    /// Takes four words of each of two tokens.
    fn arrange_tokens(self, words: [&[i32; 4]; 2]) -> [int32x4_t; 2];
    /// Adds to the `index`th vector of sums the products of eight weights, which meet that `half` of the tokens' words.
    fn multiply(
        self,
        sums: int32x4_t,
        index: usize,
        weights: &Vectors,
        tokens: [int32x4_t; 2],
        half: usize,
    ) -> int32x4_t;
    /// The tokens' numbers in the lanes of the `index`th vector of sums.
    fn spread(self, numbers: float32x4_t, index: usize) -> float32x4_t;
    /// Gives each token's four rows, from two vectors of sums.
    fn separate(self, totals: [float32x4_t; 2]) -> [float32x4_t; 2];
}

impl Multiplier for Dotprod {
    #[inline(always)]
    fn simd(self) -> Self {
        self
    }

    #[inline(always)]
    fn arrange_rows(self, words: [int32x4_t; 2]) -> [int32x4_t; 2] {
        words
    }

    #[inline(always)]
    fn arrange_tokens(self, [first, second]: [&[i32; 4]; 2]) -> [int32x4_t; 2] {
        [self.load_four(first), self.load_four(second)]
    }

    #[inline(always)]
    fn multiply(
        self,
        sums: int32x4_t,
        index: usize,
        weights: &Vectors,
        tokens: [int32x4_t; 2],
        half: usize,
    ) -> int32x4_t {
        let (side, token) = (index / 2, tokens[index % 2]);
        let sums = self.dot_word(sums, self.load_words(&weights[2 * side]), token, 2 * half);
        self.dot_word(sums, self.load_words(&weights[2 * side + 1]), token, 2 * half + 1)
    }

    #[inline(always)]
    fn spread(self, numbers: float32x4_t, index: usize) -> float32x4_t {
        self.splat(Self::lanes(&numbers)[index % 2])
    }

    #[inline(always)]
    fn separate(self, totals: [float32x4_t; 2]) -> [float32x4_t; 2] {
        totals
    }
}

impl Multiplier for I8mm {
    #[inline(always)]
    fn simd(self) -> Dotprod {
        self.dotprod()
    }

    #[inline(always)]
    fn arrange_rows(self, [first, second]: [int32x4_t; 2]) -> [int32x4_t; 2] {
        self.dotprod().interleave(first, second)
    }

    #[inline(always)]
    fn arrange_tokens(self, [first, second]: [&[i32; 4]; 2]) -> [int32x4_t; 2] {
        let simd = self.dotprod();
        simd.interleave_halves(simd.load_four(first), simd.load_four(second))
    }

    #[inline(always)]
    fn multiply(
        self,
        sums: int32x4_t,
        index: usize,
        weights: &Vectors,
        tokens: [int32x4_t; 2],
        half: usize,
    ) -> int32x4_t {
        self.multiply_pairs(sums, self.dotprod().load_words(&weights[index]), tokens[half])
    }

    #[inline(always)]
    fn spread(self, numbers: float32x4_t, _: usize) -> float32x4_t {
        numbers
    }

    #[inline(always)]
    fn separate(self, [first, second]: [float32x4_t; 2]) -> [float32x4_t; 2] {
        self.dotprod().deinterleave(first, second)
    }
}

impl Pair {
    #[inline(always)]
    pub(super) fn new(multiplier: impl Multiplier, first: &Activations, second: &Activations) -> Self {
        let simd = multiplier.simd();
        let (a, b) = (first.words.as_chunks().0, second.words.as_chunks().0);
        Self {
            words: [multiplier.arrange_tokens([&a[0], &b[0]]), multiplier.arrange_tokens([&a[1], &b[1]])],
            scales: simd.load(&[first.scale, second.scale, first.scale, second.scale]),
            sums: simd.load(&[first.sum, second.sum, first.sum, second.sum]),
        }
    }
}

/// The bytes of an unpacked part of a panel. It has four times eight quants of each row, with no offset.
/// Then come the scales and any minimums, each twice.
pub(super) const fn part_bytes<F: Format>() -> usize {
    (4 + F::SCALES + F::HAS_MINIMUM as usize) * size_of::<Vectors>()
}

#[inline(always)]
pub(super) fn unpack<F: Format>(multiplier: impl Multiplier, bytes: &[u8], part: usize, to: &mut [u8]) {
    let simd = multiplier.simd();
    let offset = if F::WIDTH == Width::Signed { 0 } else { F::OFFSET as i8 };
    let to: &mut [Vectors] = to[..part_bytes::<F>()].as_chunks_mut().0.as_chunks_mut().0;
    for side in 0..2 {
        let block = Blocks { simd, bytes, side };
        for (index, to) in to[..4].iter_mut().enumerate() {
            let first = simd.subtract_from_bytes(F::quants(block, part, 2 * index), offset);
            let second = simd.subtract_from_bytes(F::quants(block, part, 2 * index + 1), offset);
            store(multiplier, [first, second], side, to);
        }
        for group in 0..F::SCALES {
            let scale = simd.as_words(F::scale(block, part * F::SCALES + group));
            store(multiplier, [scale; 2], side, &mut to[4 + group]);
        }
        if F::HAS_MINIMUM {
            store(multiplier, [simd.as_words(F::minimum(block, part)); 2], side, &mut to[4 + F::SCALES]);
        }
    }
}

/// Stores two words of each of a side's four rows.
#[inline(always)]
fn store(multiplier: impl Multiplier, words: [int32x4_t; 2], side: usize, to: &mut Vectors) {
    let [first, second] = multiplier.arrange_rows(words);
    multiplier.simd().store_words(&mut to[2 * side], first);
    multiplier.simd().store_words(&mut to[2 * side + 1], second);
}

/// Each token's products with the panel's rows.
#[inline(always)]
pub(super) fn multiply<F: Format>(
    multiplier: impl Multiplier,
    panel: &[u8],
    tokens: &[[Pair; 2]],
) -> [[float32x4_t; 2]; 4] {
    let simd = multiplier.simd();
    let zeros = [[simd.splat_word(0); 4]; 2];
    let mut totals = [[simd.splat(0.0); 4]; 2];
    for (part, pairs) in panel.chunks_exact(part_bytes::<F>()).zip(tokens) {
        let part: &[Vectors] = part.as_chunks().0.as_chunks().0;
        let mut sums = add_half(multiplier, part, pairs, 0, zeros);
        if F::SCALES == 2 {
            add_scaled(multiplier, &part[4], pairs, sums, &mut totals);
            sums = zeros;
        }
        sums = add_half(multiplier, part, pairs, 1, sums);
        add_scaled(multiplier, &part[3 + F::SCALES], pairs, sums, &mut totals);
        if F::HAS_MINIMUM {
            for (totals, pair) in totals.iter_mut().zip(pairs) {
                for (index, (total, minimums)) in totals.iter_mut().zip(&part[4 + F::SCALES]).enumerate() {
                    *total = simd.fma(
                        simd.as_floats(simd.load_words(minimums)),
                        multiplier.spread(pair.sums, index),
                        *total,
                    );
                }
            }
        }
    }
    let mut products = [[simd.splat(0.0); 2]; 4];
    for (pair, totals) in totals.iter().enumerate() {
        for (side, &totals) in totals.as_chunks().0.iter().enumerate() {
            [products[2 * pair][side], products[2 * pair + 1][side]] = multiplier.separate(totals);
        }
    }
    products
}

/// Adds the products of sixteen quants of each row.
#[inline(always)]
fn add_half(
    multiplier: impl Multiplier,
    part: &[Vectors],
    pairs: &[Pair; 2],
    half: usize,
    mut sums: [[int32x4_t; 4]; 2],
) -> [[int32x4_t; 4]; 2] {
    for (sums, pair) in sums.iter_mut().zip(pairs) {
        let tokens = pair.words[half];
        for eight in 0..2 {
            for (index, sums) in sums.iter_mut().enumerate() {
                *sums = multiplier.multiply(*sums, index, &part[2 * half + eight], tokens, eight);
            }
        }
    }
    sums
}

#[inline(always)]
fn add_scaled(
    multiplier: impl Multiplier,
    scales: &Vectors,
    pairs: &[Pair; 2],
    sums: [[int32x4_t; 4]; 2],
    totals: &mut [[float32x4_t; 4]; 2],
) {
    let simd = multiplier.simd();
    for ((totals, sums), pair) in totals.iter_mut().zip(sums).zip(pairs) {
        for index in 0..4 {
            let scale = simd
                .mul(simd.as_floats(simd.load_words(&scales[index])), multiplier.spread(pair.scales, index));
            totals[index] = simd.fma(simd.to_floats(sums[index]), scale, totals[index]);
        }
    }
}
