//! How attention's keys and values lie in memory, and how they are read.

use serde::{Deserialize, Serialize};

use crate::isa::Floats;

/// The numbers of a head that are read together.
pub(crate) const STRIP: usize = 64;

/// The format of cached keys and values. The `Debug` text of a variant is part of the names of stored files.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum CacheType {
    F16,
    Q8_0,
}

impl CacheType {
    pub const ALL: [Self; 2] = [Self::F16, Self::Q8_0];

    /// The name that `--cache-type` takes.
    pub fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Q8_0 => "q8_0",
        }
    }
}

/// A vector for each head of each row. A row is a token or a cell.
#[derive(Clone, Copy)]
pub struct Grid<'a, T> {
    pub data: &'a [T],
    pub row_stride: usize,
    pub head_stride: usize,
}

impl<T> Grid<'_, T> {
    #[inline(always)]
    pub(crate) fn offset(&self, row: usize, head: usize) -> usize {
        row * self.row_stride + head * self.head_stride
    }

    #[inline(always)]
    pub(crate) fn at<const SIZE: usize>(&self, row: usize, head: usize) -> &[T; SIZE] {
        self.data[self.offset(row, head)..].first_chunk().expect("the grid has that vector")
    }
}

/// Reads one [`CacheType`].
pub(crate) trait Cache {
    /// The bytes of so many numbers.
    fn bytes(numbers: usize) -> usize;

    /// The vector that begins at the `index`th of these numbers.
    fn load<S: Floats>(simd: S, numbers: &[u8], index: usize) -> S::F;

    /// `count` numbers of a head, from its `first` on.
    #[inline(always)]
    fn numbers<'a>(grid: &Grid<'a, u8>, cell: u32, head: usize, first: usize, count: usize) -> &'a [u8] {
        &grid.data[grid.offset(cell as usize, head) + Self::bytes(first)..][..Self::bytes(count)]
    }

    /// Fetches the strip that begins at a head's `first` number.
    #[inline(always)]
    fn prefetch<S: Floats>(simd: S, grid: &Grid<u8>, cell: u32, head: usize, first: usize) {
        let start = grid.data.as_ptr().wrapping_add(grid.offset(cell as usize, head) + Self::bytes(first));
        simd.prefetch(start);
        simd.prefetch(start.wrapping_add(64));
    }
}

pub(crate) struct F16;

impl Cache for F16 {
    #[inline(always)]
    fn bytes(numbers: usize) -> usize {
        2 * numbers
    }

    #[inline(always)]
    fn load<S: Floats>(simd: S, numbers: &[u8], index: usize) -> S::F {
        simd.load_halves(&numbers[2 * index..])
    }
}

/// Blocks of a 16-bit scale and 32 signed bytes.
pub(crate) struct Q8_0;

impl Cache for Q8_0 {
    #[inline(always)]
    fn bytes(numbers: usize) -> usize {
        numbers / 32 * 34
    }

    #[inline(always)]
    fn load<S: Floats>(simd: S, numbers: &[u8], index: usize) -> S::F {
        let block = &numbers[Self::bytes(index)..];
        let scale = simd.splat_half(u16::from_le_bytes([block[0], block[1]]));
        simd.mul(scale, simd.load_signed_bytes(&block[2 + index % 32..]))
    }
}
