//! Weights with a byte for each quant and a float for each scale, so that the matmul has nothing to decode.

use std::marker::PhantomData;

use super::format::{Blocks, Format};
use crate::isa::{Integers, Width};

/// One part of a block of `F`: its quants, its scales, and its minimum if it has one.
pub(crate) struct Unpacked<F>(PhantomData<F>);

impl<F: Format> Unpacked<F> {
    /// Unpacks a part of the blocks of both sides of a panel.
    #[inline(always)]
    pub(crate) fn unpack<S: Integers>(simd: S, bytes: &[u8], part: usize, to: &mut [u8]) {
        for side in 0..2 {
            let block = Blocks { simd, bytes, side };
            let place = |word: usize| (2 * word + side) * 4 * S::LANES;
            for word in 0..8 {
                simd.store_words(&mut to[place(word)..], F::quants(block, part, word));
            }
            for group in 0..F::SCALES {
                let scale = F::scale(block, part * F::SCALES + group);
                simd.store_words(&mut to[place(8 + group)..], simd.as_words(scale));
            }
            if F::HAS_MINIMUM {
                simd.store_words(&mut to[place(8 + F::SCALES)..], simd.as_words(F::minimum(block, part)));
            }
        }
    }
}

impl<F: Format> Format for Unpacked<F> {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 32 + 4 * (F::SCALES + F::HAS_MINIMUM as usize);
    const WIDTH: Width = F::WIDTH;
    const OFFSET: i32 = F::OFFSET;
    const SCALES: usize = F::SCALES;
    const HAS_MINIMUM: bool = F::HAS_MINIMUM;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.word(4 * word)
    }

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, index: usize) -> S::F {
        block.simd.as_floats(block.word(32 + 4 * index))
    }

    #[inline(always)]
    fn minimum<S: Integers>(block: Blocks<S>, _: usize) -> S::F {
        block.simd.as_floats(block.word(32 + 4 * F::SCALES))
    }
}
