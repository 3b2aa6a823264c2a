//! The formats that have one scale for a block of 32 evenly spaced quants.

use std::ops::Range;

use super::format::{Blocks, Format, Source};
use crate::isa::{Integers, Width};

pub(crate) struct Q4_0;

impl Format for Q4_0 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 18;
    const WIDTH: Width = Width::Small;
    const OFFSET: i32 = 8;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.nibbles(2 + 4 * (word % 4), word / 4)
    }
}

impl Source for Q4_0 {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..2;
}

/// A Q4_0 file that was made with an importance matrix has it in some layers.
pub(crate) struct Q4_1;

impl Format for Q4_1 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 20;
    const WIDTH: Width = Width::Small;
    const OFFSET: i32 = 0;
    const HAS_MINIMUM: bool = true;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.nibbles(4 + 4 * (word % 4), word / 4)
    }

    /// This format adds what the others subtract.
    #[inline(always)]
    fn minimum<S: Integers>(block: Blocks<S>, _: usize) -> S::F {
        block.simd.mul(block.half(2), block.simd.splat(-1.0))
    }
}

impl Source for Q4_1 {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..4;
    const HEAD: &[usize] = &[2, 2];
}

/// Q4_K_M has it in place of Q4_K wherever rows are no multiple of 256 long.
pub(crate) struct Q5_0;

impl Format for Q5_0 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 22;
    const WIDTH: Width = Width::Small;
    const OFFSET: i32 = 16;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.simd.merge(block.nibbles(6 + 4 * (word % 4), word / 4), block.moved(2, word, 4), 0x1010_1010)
    }
}

impl Source for Q5_0 {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..2;

    /// Each fifth bit goes to the byte that its weight has in a word.
    fn rearrange(block: &mut [u8], back: bool) {
        let old = u32::from_le_bytes([block[2], block[3], block[4], block[5]]);
        let moves = (0..32).map(|weight| (weight, 8 * (weight % 4) + weight / 4));
        let new =
            moves.fold(0, |new, (a, b)| new | if back { (old >> b & 1) << a } else { (old >> a & 1) << b });
        block[2..6].copy_from_slice(&u32::to_le_bytes(new));
    }
}

pub(crate) struct Q8_0;

impl Format for Q8_0 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 34;
    const WIDTH: Width = Width::Signed;
    const OFFSET: i32 = 128;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.simd.signed(block.word(2 + 4 * word))
    }
}

impl Source for Q8_0 {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..2;
}
