//! What the matmul asks of a format, and how a format reads the fields of packed blocks.

use std::ops::Range;

use crate::isa::{Integers, Width};

/// A weight is `scale * (quant - OFFSET) - minimum`.
pub(crate) trait Format {
    const WEIGHTS: usize;
    const BYTES: usize;
    /// Where ggml's block has its floats.
    const FLOATS: Range<usize>;
    /// The widths of the fields with which a rearranged block begins. The rest of it is words.
    const HEAD: &[usize] = &[2];
    const WIDTH: Width;
    const OFFSET: i32;
    /// The scales that 32 weights have.
    const SCALES: usize = 1;
    const HAS_MINIMUM: bool = false;

    /// Four of the 32 quants of a `part` of the block.
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I;

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, _index: usize) -> S::F {
        block.half(0)
    }

    #[inline(always)]
    fn minimum<S: Integers>(block: Blocks<S>, _part: usize) -> S::F {
        block.simd.splat(0.0)
    }

    /// Changes a block as it is packed, or `back`.
    fn rearrange(_block: &mut [u8], _back: bool) {}
}

/// A block of each row in one side of a panel.
#[derive(Clone, Copy)]
pub(crate) struct Blocks<'a, S> {
    pub simd: S,
    /// Of both sides.
    pub bytes: &'a [u8],
    pub side: usize,
}

impl<S: Integers> Blocks<'_, S> {
    #[inline(always)]
    pub(super) fn byte(self, offset: usize) -> S::I {
        self.simd.load_bytes(&self.bytes[(2 * offset + self.side) * S::LANES..])
    }

    #[inline(always)]
    pub(super) fn half(self, offset: usize) -> S::F {
        self.simd.load_halves(&self.bytes[(2 * offset + 2 * self.side) * S::LANES..])
    }

    #[inline(always)]
    pub(super) fn word(self, offset: usize) -> S::I {
        self.simd.load_words(&self.bytes[(2 * offset + 4 * self.side) * S::LANES..])
    }

    /// The bits of a word that begin at `from`, moved to `to`, and masked there.
    #[inline(always)]
    pub(super) fn bits(self, offset: usize, from: usize, to: usize, mask: u32) -> S::I {
        let simd = self.simd;
        let word = self.word(offset);
        simd.and(
            if from >= to { simd.shift_right(word, from - to) } else { simd.shift_left(word, to - from) },
            mask,
        )
    }

    #[inline(always)]
    pub(super) fn nibbles(self, offset: usize, upper: usize) -> S::I {
        self.simd.and(self.simd.shift_right(self.word(offset), 4 * upper), 0x0f0f_0f0f)
    }
}
