//! The formats whose blocks of 256 weights have a small integer scale for each part.

use std::ops::Range;

use super::format::{Blocks, Format, Source};
use crate::isa::{Integers, Width};

/// The six bits of a part's scale (`which` 0) or minimum (1) in Q4_K and Q5_K, times the block's own.
#[inline(always)]
fn factor<S: Integers>(block: Blocks<S>, part: usize, which: usize) -> S::F {
    let simd = block.simd;
    let high = simd.shift_left(block.moved(12, 4 * which + 2 * (part / 4), 0), 4);
    let four = simd.merge(block.nibbles(4 + 4 * which, part / 4), high, 0x3030_3030);
    simd.mul(block.half(2 * which), simd.byte_to_floats(four, part % 4))
}

/// ggml keeps the last four factors of each kind in another way than the first four, which would need a
/// branch. Here one word has the low nibbles of the scales, one those of the minimums, and one all high bits.
/// A factor has the same byte in each.
#[inline]
fn rearrange_factors(block: &mut [u8], back: bool) {
    let bytes = &mut block[4..16];
    let mut old = [0; 16];
    old[..12].copy_from_slice(bytes);
    let old = u128::from_le_bytes(old);
    let mut new = 0_u128;
    for which in 0..2 {
        for part in 0..8 {
            let byte = 32 * which + 8 * (part % 4);
            let ggml = if part < 4 { [byte, byte + 4] } else { [64 + 8 * (part % 4) + 4 * which, byte + 6] };
            let ours = [byte + 4 * (part / 4), 64 + 8 * (part % 4) + 4 * which + 2 * (part / 4)];
            let (from, to) = if back { (ours, ggml) } else { (ggml, ours) };
            new |= (old >> from[0] & 0x0f) << to[0] | (old >> from[1] & 0x03) << to[1];
        }
    }
    bytes.copy_from_slice(&new.to_le_bytes()[..12]);
}

pub(crate) struct Q4K;

impl Format for Q4K {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 144;
    const WIDTH: Width = Width::Small;
    const OFFSET: i32 = 0;
    const HAS_MINIMUM: bool = true;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I {
        block.nibbles(16 + 32 * (part / 2) + 4 * word, part % 2)
    }

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, index: usize) -> S::F {
        factor(block, index, 0)
    }

    #[inline(always)]
    fn minimum<S: Integers>(block: Blocks<S>, part: usize) -> S::F {
        factor(block, part, 1)
    }
}

impl Source for Q4K {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..4;
    const HEAD: &[usize] = &[2, 2];

    fn rearrange(block: &mut [u8], back: bool) {
        rearrange_factors(block, back);
    }
}

/// Rearranged in the order of use. After the scales, each pair of parts has a word of the first part's
/// fifth bits, eight words of nibbles, and a word of the second part's fifth bits.
pub(crate) struct Q5K;

impl Q5K {
    const fn nibbles_at(pair: usize) -> usize {
        20 + 40 * pair
    }

    const fn fifth_bits_at(part: usize) -> usize {
        16 + 40 * (part / 2) + 36 * (part % 2)
    }
}

impl Format for Q5K {
    const WEIGHTS: usize = 256;
    const BYTES: usize = 176;
    const WIDTH: Width = Width::Small;
    /// ggml has none. It keeps the quants small, and the minimum makes up for it. Only x86 gains by that.
    const OFFSET: i32 = if cfg!(target_arch = "x86_64") { 16 } else { 0 };
    const HAS_MINIMUM: bool = true;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I {
        let low = block.nibbles(Self::nibbles_at(part / 2) + 4 * word, part % 2);
        block.simd.merge(low, block.moved(Self::fifth_bits_at(part), word, 4), 0x1010_1010)
    }

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, index: usize) -> S::F {
        factor(block, index, 0)
    }

    #[inline(always)]
    fn minimum<S: Integers>(block: Blocks<S>, part: usize) -> S::F {
        let minimum = factor(block, part, 1);
        if Self::OFFSET == 0 {
            return minimum;
        }
        block.simd.fma(factor(block, part, 0), block.simd.splat(-Self::OFFSET as f32), minimum)
    }
}

impl Source for Q5K {
    type Packed = Self;
    const FLOATS: Range<usize> = 0..4;
    const HEAD: &[usize] = &[2, 2];

    /// ggml has the fifth bits of all parts in each byte. Here a byte has those of all words of one part.
    fn rearrange(block: &mut [u8], back: bool) {
        rearrange_factors(block, back);
        let old: [u8; Self::BYTES] = std::array::from_fn(|offset| block[offset]);
        let direction = |ggml: usize, ours: usize| if back { (ours, ggml) } else { (ggml, ours) };
        for pair in 0..4 {
            let (from, to) = direction(48 + 32 * pair, Self::nibbles_at(pair));
            block[to..to + 32].copy_from_slice(&old[from..from + 32]);
        }
        let places: [_; 8] =
            std::array::from_fn(|index| direction(16 + 4 * index, Self::fifth_bits_at(index)));
        let words = places.map(|(from, _)| u32::from_le_bytes(old.as_chunks().0[from / 4]));
        for (bit, (_, to)) in places.into_iter().enumerate() {
            let gathered: u32 = (0..8).map(|index| (words[index] >> bit & 0x0101_0101) << index).sum();
            block[to..to + 4].copy_from_slice(&gathered.to_le_bytes());
        }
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
        simd.merge(low, block.moved(half + 12 + 8 * word, 2 * quarter, 4), 0x3030_3030)
    }

    /// A signed byte keeps its sign at the top of a lane.
    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, index: usize) -> S::F {
        let simd = block.simd;
        let offset = 2 + index / 8 * Self::HALF_BYTES + index % 8 / 4 * 4;
        let byte = simd.to_floats(simd.and(block.moved(offset, 8 * (index % 4), 24), 0xff00_0000));
        simd.mul(byte, simd.mul(block.half(0), simd.splat(1.0 / (1 << 24) as f32)))
    }
}

impl Source for Q6K {
    type Packed = Self;
    const FLOATS: Range<usize> = 208..210;

    fn rearrange(block: &mut [u8], back: bool) {
        let old: [u8; Self::BYTES] = std::array::from_fn(|offset| block[offset]);
        for pair in (0..Self::BYTES).step_by(2) {
            let (from, to) = if back { (pair, Self::origin(pair)) } else { (Self::origin(pair), pair) };
            block[to..to + 2].copy_from_slice(&old[from..from + 2]);
        }
    }
}
