//! How each of ggml's formats keeps a block of weights. Offsets are ggml's, unless a block is rearranged.

use std::ops::Range;

use crate::isa::{Integers, Width};

/// A weight is `scale * (quant - OFFSET) - minimum`.
pub(crate) trait Format {
    const WEIGHTS: usize;
    const BYTES: usize;
    /// Where ggml's block has 16-bit floats. Once rearranged it begins with them, and the rest is words.
    const HALVES: Range<usize>;
    const WIDTH: Width;
    const OFFSET: i32;
    /// The scales that 32 weights have.
    const SCALES: usize = 1;

    /// Four of the 32 quants of a `part` of the block.
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I;

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, _index: usize) -> S::F {
        block.half(0)
    }

    #[inline(always)]
    fn minimum<S: Integers>(_block: Blocks<S>, _part: usize) -> Option<S::F> {
        None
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
    fn half(self, offset: usize) -> S::F {
        self.simd.load_halves(&self.bytes[(2 * offset + 2 * self.side) * S::LANES..])
    }

    #[inline(always)]
    fn word(self, offset: usize) -> S::I {
        self.simd.load_words(&self.bytes[(2 * offset + 4 * self.side) * S::LANES..])
    }

    /// The bits of a word that begin at `from`, moved to `to`, and masked there.
    #[inline(always)]
    fn bits(self, offset: usize, from: usize, to: usize, mask: u32) -> S::I {
        let simd = self.simd;
        let word = self.word(offset);
        simd.and(
            if from > to { simd.shift_right(word, from - to) } else { simd.shift_left(word, to - from) },
            mask,
        )
    }

    #[inline(always)]
    fn nibbles(self, offset: usize, upper: usize) -> S::I {
        self.simd.and(self.simd.shift_right(self.word(offset), 4 * upper), 0x0f0f_0f0f)
    }
}

pub(crate) struct Q4_0;

impl Format for Q4_0 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 18;
    const HALVES: Range<usize> = 0..2;
    const WIDTH: Width = Width::Nibble;
    const OFFSET: i32 = 8;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.nibbles(2 + 4 * (word % 4), word / 4)
    }
}

/// Q4_K_M has it in place of Q4_K wherever rows are no multiple of 256 long.
pub(crate) struct Q5_0;

impl Format for Q5_0 {
    const WEIGHTS: usize = 32;
    const BYTES: usize = 22;
    const HALVES: Range<usize> = 0..2;
    const WIDTH: Width = Width::Small;
    const OFFSET: i32 = 16;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.simd.or(block.nibbles(6 + 4 * (word % 4), word / 4), block.bits(2, word, 4, 0x1010_1010))
    }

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
    const HALVES: Range<usize> = 0..2;
    const WIDTH: Width = Width::Signed;
    const OFFSET: i32 = 128;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, _: usize, word: usize) -> S::I {
        block.word(2 + 4 * word)
    }
}

pub(crate) struct Q4K;

impl Q4K {
    /// The six bits of a part's scale (`which` 0) or minimum (1), times the block's own.
    #[inline(always)]
    fn factor<S: Integers>(block: Blocks<S>, part: usize, which: usize) -> S::F {
        let simd = block.simd;
        let offset = 4 + 4 * which;
        let byte = 8 * (part % 4);
        let bits = if part < 4 {
            block.bits(offset, byte, 0, 0x3f)
        } else {
            simd.or(block.bits(12, byte + 4 * which, 0, 0x0f), block.bits(offset, byte + 6, 4, 0x30))
        };
        simd.mul(block.half(2 * which), simd.to_floats(bits))
    }
}

impl Format for Q4K {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 144;
    const HALVES: Range<usize> = 0..4;
    const WIDTH: Width = Width::Nibble;
    const OFFSET: i32 = 0;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I {
        block.nibbles(16 + 32 * (part / 2) + 4 * word, part % 2)
    }

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, index: usize) -> S::F {
        Self::factor(block, index, 0)
    }

    #[inline(always)]
    fn minimum<S: Integers>(block: Blocks<S>, part: usize) -> Option<S::F> {
        Some(Self::factor(block, part, 1))
    }
}

/// Rearranged in the order of use: the block's scale; then for each half its eight scales, and for each
/// of eight words the first low bits and the high bits, and then the other low bits.
pub(crate) struct Q6K;

impl Q6K {
    const HALF_BYTES: usize = 104;

    /// Where ggml has a byte of the packed block.
    const fn origin(offset: usize) -> usize {
        let Some(offset) = offset.checked_sub(2) else { return 208 + offset };
        match (offset / Self::HALF_BYTES, offset % Self::HALF_BYTES) {
            (half, scale @ ..8) => 192 + 8 * half + scale,
            (half, low @ 72..) => 64 * half + low - 40,
            (half, low) if low % 8 < 4 => 64 * half + (low - 8) / 8 * 4 + low % 4,
            (half, high) => 128 + 32 * half + (high - 8) / 8 * 4 + high % 4,
        }
    }
}

impl Format for Q6K {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 210;
    const HALVES: Range<usize> = 208..210;
    const WIDTH: Width = Width::Small;
    const OFFSET: i32 = 32;
    const SCALES: usize = 2;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I {
        let simd = block.simd;
        let half = 2 + part / 4 * Self::HALF_BYTES;
        let quarter = part % 4;
        let low = block.nibbles(
            half + if quarter.is_multiple_of(2) { 8 + 8 * word } else { 72 + 4 * word },
            quarter / 2,
        );
        simd.or(low, block.bits(half + 12 + 8 * word, 2 * quarter, 4, 0x3030_3030))
    }

    /// A signed byte keeps its sign at the top of a lane.
    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, index: usize) -> S::F {
        let simd = block.simd;
        let offset = 2 + index / 8 * Self::HALF_BYTES + index % 8 / 4 * 4;
        let byte = simd.to_floats(block.bits(offset, 8 * (index % 4), 24, 0xff00_0000));
        simd.mul(byte, simd.mul(block.half(0), simd.splat(1.0 / (1 << 24) as f32)))
    }

    fn rearrange(block: &mut [u8], back: bool) {
        let old: [u8; Self::BYTES] = std::array::from_fn(|offset| block[offset]);
        for pair in (0..Self::BYTES).step_by(2) {
            let (from, to) = if back { (pair, Self::origin(pair)) } else { (Self::origin(pair), pair) };
            block[to..to + 2].copy_from_slice(&old[from..from + 2]);
        }
    }
}
