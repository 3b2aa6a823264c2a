//! What the matmul asks of a format, and how a format reads the fields of packed blocks.

use std::ops::Range;

use crate::isa::{Floats, Integers, Width};

/// How one of ggml's blocks is packed.
pub(crate) trait Source {
    type Packed: Format;
    /// The bytes of ggml's block.
    const SIZE: usize = Self::Packed::BYTES;
    /// Where that has its floats.
    const FLOATS: Range<usize>;
    /// The widths of the fields with which a rearranged block begins. The rest of it is words.
    const HEAD: &[usize] = &[2];

    /// Moves a block's bits to their packed places, or `back`.
    fn rearrange(_block: &mut [u8], _back: bool) {}

    #[inline(always)]
    fn pack<S: Floats>(_simd: S, from: &[u8], block: &mut [u8]) {
        block[..Self::SIZE].copy_from_slice(from);
        Self::rearrange(block, false);
    }

    /// Makes ggml's block at the start of a packed one.
    fn restore(block: &mut [u8]) {
        Self::rearrange(block, true);
    }
}

/// How a packed block is read. A weight is `scale * (quant - OFFSET) - minimum`.
pub(crate) trait Format {
    const WEIGHTS: usize;
    /// The weights whose quants fill eight words.
    const PART: usize = 32;
    const BYTES: usize;
    const WIDTH: Width;
    const OFFSET: i32;
    /// The scales that 32 weights have.
    const SCALES: usize = 1;
    const HAS_MINIMUM: bool = false;

    /// One of the eight words of quants of a `part` of the block.
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I;

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, _index: usize) -> S::F {
        block.half(0)
    }

    #[inline(always)]
    fn minimum<S: Integers>(block: Blocks<S>, _part: usize) -> S::F {
        block.simd.splat(0.0)
    }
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

    /// A word, shifted so that its bit at `from` is at `to`.
    #[inline(always)]
    pub(super) fn moved(self, offset: usize, from: usize, to: usize) -> S::I {
        let word = self.word(offset);
        if from >= to {
            self.simd.shift_right(word, from - to)
        } else {
            self.simd.shift_left(word, to - from)
        }
    }

    #[inline(always)]
    pub(super) fn nibbles(self, offset: usize, upper: usize) -> S::I {
        self.simd.nibbles(self.word(offset), upper)
    }
}
