//! The formats whose nibbles index a table of unevenly spaced quants.

use std::ops::Range;

use super::format::{Blocks, Format, Source};
use crate::isa::{Integers, Width};

/// Looks up four of the 32 nibbles that begin at `offset` in the table of IQ4_NL and IQ4_XS.
#[inline(always)]
fn non_linear<S: Integers>(block: Blocks<S>, offset: usize, word: usize) -> S::I {
    const QUANTS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
    let simd = block.simd;
    simd.look_up(simd.signed(simd.table(&QUANTS)), block.nibbles(offset + 4 * (word % 4), word / 4))
}

pub(crate) struct Iq4Nl;

impl Format for Iq4Nl {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 18;
    const WIDTH: Width = Width::Signed;
    const OFFSET: i32 = 128;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        non_linear(block, 2, word)
    }
}

impl Source for Iq4Nl {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..2;
}

pub(crate) struct Iq4Xs;

impl Format for Iq4Xs {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 136;
    const WIDTH: Width = Width::Signed;
    const OFFSET: i32 = 128;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I {
        non_linear(block, 8 + 16 * part, word)
    }

    /// A part's scale has four bits in one field and two in another, and counts from -32.
    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, part: usize) -> S::F {
        let simd = block.simd;
        let high = simd.shift_right(simd.shift_left(block.byte(2 + part / 4), 4), 2 * (part % 4));
        let bits = simd.merge(simd.and(block.moved(4, 4 * part, 0), 0x0f), high, 0x30);
        simd.mul(block.half(0), simd.sub(simd.to_floats(bits), simd.splat(32.0)))
    }
}

impl Source for Iq4Xs {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..2;
    const HEAD: &[usize] = &[2, 1, 1];
}

/// Floats of four bits, with a power of two as their scale. The quants are twice those floats.
pub(crate) struct Mxfp4;

impl Format for Mxfp4 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 17;
    const WIDTH: Width = Width::Small;
    const OFFSET: i32 = 12;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        const QUANTS: [i8; 16] = [12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0];
        block.simd.look_up(block.simd.table(&QUANTS), block.nibbles(1 + 4 * (word % 4), word / 4))
    }

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, _: usize) -> S::F {
        let simd = block.simd;
        simd.mul(simd.as_floats(simd.shift_left(block.byte(0), 23)), simd.splat(0.5))
    }
}

impl Source for Mxfp4 {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..1;
    const HEAD: &[usize] = &[1];
}
