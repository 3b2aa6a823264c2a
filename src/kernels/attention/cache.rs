//! Reads keys and values, 64 numbers at a time.

use super::Grid;
use crate::kernels::simd::Floats;

/// The numbers in a strip. A head is a whole number of them.
pub(super) const STRIP: usize = 64;

pub(super) trait Cache {
    const STRIP_BYTES: usize;

    /// The vector that begins at a strip's `index`th number.
    fn load<S: Floats>(simd: S, strip: &[u8], index: usize) -> S::F;

    #[inline(always)]
    fn strip<'a>(grid: &Grid<'a, u8>, cell: u32, head: usize, strip: usize) -> &'a [u8] {
        &grid.data[grid.offset(cell as usize, head) + strip * Self::STRIP_BYTES..][..Self::STRIP_BYTES]
    }

    #[inline(always)]
    fn prefetch<S: Floats>(simd: S, grid: &Grid<u8>, cell: u32, head: usize, strip: usize) {
        let start =
            grid.data.as_ptr().wrapping_add(grid.offset(cell as usize, head) + strip * Self::STRIP_BYTES);
        simd.prefetch(start);
        simd.prefetch(start.wrapping_add(64));
    }
}

pub(super) struct F16;

impl Cache for F16 {
    const STRIP_BYTES: usize = 2 * STRIP;

    #[inline(always)]
    fn load<S: Floats>(simd: S, strip: &[u8], index: usize) -> S::F {
        simd.load_halves(&strip[2 * index..])
    }
}

/// Blocks of a 16-bit scale and 32 signed bytes.
pub(super) struct Q8_0;

impl Cache for Q8_0 {
    const STRIP_BYTES: usize = 2 * 34;

    #[inline(always)]
    fn load<S: Floats>(simd: S, strip: &[u8], index: usize) -> S::F {
        let block = &strip[index / 32 * 34..];
        let scale = simd.splat_half(u16::from_le_bytes([block[0], block[1]]));
        simd.mul(scale, simd.load_signed_bytes(&block[2 + index % 32..]))
    }
}
