//! 16-bit floats, which are packed as integers of 14 bits with a power of two as the scale of each 32.
//!
//! Integers of that size multiply twice as fast as floats. A weight is rounded by at most 2^-13 of the
//! greatest in its block, and activations more finely than by ggml, which makes 16-bit floats of them.

use std::ops::Range;

use half::{bf16, f16};

use super::format::{Blocks, Format, Source};
use crate::isa::{Floats, Integers, Width};

/// The sum of 32 products of two such numbers fits 32 bits.
pub(crate) const GREATEST_WIDE: f32 = 8191.0;

/// The exponent of the scale, a spare byte that keeps vectors on cache lines, and 32 quants of two bytes.
pub(crate) struct Wide;

impl Format for Wide {
    const WEIGHTS: usize = 32;
    const PART: usize = 16;
    const BYTES: usize = 66;
    const WIDTH: Width = Width::Wide;
    const OFFSET: i32 = 0;

    #[inline(always)]
    fn quants<S: Integers>(block: Blocks<S>, part: usize, word: usize) -> S::I {
        block.word(2 + 32 * part + 4 * word)
    }

    #[inline(always)]
    fn scale<S: Integers>(block: Blocks<S>, _: usize) -> S::F {
        block.simd.as_floats(block.simd.shift_left(block.byte(0), 23))
    }
}

/// The greatest of their sizes. It is NaN if one of them is not finite.
#[inline(always)]
pub(crate) fn greatest_size<S: Floats>(simd: S, values: &[f32; 32]) -> f32 {
    let zero = simd.splat(0.0);
    let mut greatest = zero;
    let mut poison = zero;
    for values in values.chunks_exact(S::LANES) {
        let values = simd.load(values);
        greatest = simd.max(greatest, simd.max(values, simd.sub(zero, values)));
        poison = simd.fma(values, zero, poison);
    }
    simd.greatest(greatest) + simd.sums([poison; 4])[0]
}

/// Stores each of the values times the factor, rounded to two bytes.
#[inline(always)]
pub(crate) fn store_wide<S: Floats>(simd: S, values: &[f32], factor: f32, to: &mut [u8]) {
    for (values, to) in values.chunks_exact(S::LANES).zip(to.chunks_exact_mut(2 * S::LANES)) {
        simd.store_shorts(to, simd.mul(simd.load(values), simd.splat(factor)));
    }
}

/// 32 floats of 16 bits, in either of the two formats.
pub(crate) struct Halves<const IS_BF16: bool>;
pub(crate) type F16 = Halves<false>;
pub(crate) type Bf16 = Halves<true>;

impl<const IS_BF16: bool> Source for Halves<IS_BF16> {
    type Packed = Wide;
    const SIZE: usize = 64;
    const FLOATS: Range<usize> = 0..64;
    const HEAD: &'static [usize] = &[1, 1];

    #[inline(always)]
    fn pack<S: Floats>(simd: S, from: &[u8], block: &mut [u8]) {
        let mut weights = [0.0; 32];
        if IS_BF16 {
            for (weight, &bytes) in weights.iter_mut().zip(from.as_chunks().0) {
                *weight = f32::from_bits(u32::from(u16::from_le_bytes(bytes)) << 16);
            }
        } else {
            for (weights, halves) in weights.chunks_exact_mut(S::LANES).zip(from.chunks_exact(2 * S::LANES)) {
                simd.store(weights, simd.load_halves(halves));
            }
        }
        let exponent = (greatest_size(simd, &weights).to_bits() >> 23) as u8;
        // A weight that is not finite makes the scale infinite, and so the products too.
        let exponent = if exponent == u8::MAX { exponent } else { exponent.max(13) - 12 };
        block[..2].copy_from_slice(&[exponent, 0]);
        let factor = f32::from_bits(254_u32.saturating_sub(exponent.into()) << 23);
        store_wide(simd, &weights, factor, &mut block[2..Wide::BYTES]);
    }

    fn restore(block: &mut [u8]) {
        let scale = f32::from_bits(u32::from(block[0]) << 23);
        for at in (0..Self::SIZE).step_by(2) {
            let weight = scale * f32::from(i16::from_le_bytes([block[at + 2], block[at + 3]]));
            let bits =
                if IS_BF16 { bf16::from_f32(weight).to_bits() } else { f16::from_f32(weight).to_bits() };
            block[at..at + 2].copy_from_slice(&bits.to_le_bytes());
        }
    }
}
