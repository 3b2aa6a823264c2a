//! One member's piece of a matmul: some panels of one matrix, by every token that uses that matrix.
//!
//! A few tokens decode the weights as they stream from memory. For many, the panels are unpacked once.

use std::array;

use super::{
    Packing,
    tile::{self, Activations},
};
use crate::{
    executor::{CACHE_LINE, Shared},
    formats::weights::{Format, Unpacked},
    isa::Integers,
};

/// From this many products on, panels are unpacked. Every tile then has at most one token too few.
const MANY: usize = 20;
/// How far beyond the current block packed weights are fetched, in bytes.
const AHEAD: usize = 1536;

/// A matrix times one input. All three are indices.
pub(super) struct Product {
    pub expert: usize,
    pub input: usize,
    pub output: usize,
}

pub(super) struct Chunk<'a> {
    /// Whole panels.
    pub weights: &'a [u8],
    pub first_row: usize,
    pub packing: Packing,
    /// Of every input, one after another.
    pub activations: &'a [Activations],
    pub output: Shared<'a, f32>,
}

impl Chunk<'_> {
    /// # Safety
    ///
    /// No other thread has the chunk's rows of these products.
    pub(super) unsafe fn multiply<S: Integers, F: Format>(
        &self,
        simd: S,
        products: &[Product],
        scratch: &mut [u8],
    ) {
        let count = products.len().div_ceil(S::TOKENS);
        let bound = |index: usize| products.len() * index / count;
        let tiles = (0..count).map(|index| &products[bound(index)..bound(index + 1)]);
        if products.len() < MANY {
            for tile in tiles {
                let multiply = match tile.len() {
                    1 => Self::multiply_packed::<S, F, 1>,
                    2 => Self::multiply_packed::<S, F, 2>,
                    3 => Self::multiply_packed::<S, F, 3>,
                    4 => Self::multiply_packed::<S, F, 4>,
                    5 if const { S::TOKENS == 6 } => Self::multiply_packed::<S, F, 5>,
                    6 if const { S::TOKENS == 6 } => Self::multiply_packed::<S, F, 6>,
                    count => unreachable!("a tile of {count} tokens"),
                };
                multiply(self, simd, tile);
            }
            return;
        }

        let unpacked = self.unpack::<S, F>(simd, scratch);
        // Memory is idle meanwhile, so each tile fetches a part of the weights that follow the chunk's.
        let upcoming = self.weights.as_ptr_range().end;
        let share = self.weights.len() / count;
        for (index, tile) in tiles.enumerate() {
            let multiply = match tile.len() {
                3 if const { S::TOKENS == 4 } => Self::multiply_unpacked::<S, F, 3>,
                4 if const { S::TOKENS == 4 } => Self::multiply_unpacked::<S, F, 4>,
                5 if const { S::TOKENS == 6 } => Self::multiply_unpacked::<S, F, 5>,
                6 if const { S::TOKENS == 6 } => Self::multiply_unpacked::<S, F, 6>,
                count => unreachable!("a tile of {count} tokens"),
            };
            multiply(self, simd, tile, unpacked, upcoming.wrapping_add(index * share), share);
        }
    }

    fn unpack<'a, S: Integers, F: Format>(&self, simd: S, scratch: &'a mut [u8]) -> &'a [u8] {
        let parts = F::WEIGHTS / 32;
        let part_bytes = 2 * S::LANES * Unpacked::<F>::BYTES;
        let blocks = self.weights.chunks_exact(2 * S::LANES * F::BYTES);
        let unpacked = &mut scratch[..blocks.len() * parts * part_bytes];
        simd.enter(
            #[inline(always)]
            || {
                for (bytes, to) in blocks.zip(unpacked.chunks_exact_mut(parts * part_bytes)) {
                    for (part, to) in to.chunks_exact_mut(part_bytes).enumerate() {
                        Unpacked::<F>::unpack(simd, bytes, part, to);
                    }
                }
            },
        );
        unpacked
    }

    fn multiply_packed<S: Integers, F: Format, const N: usize>(&self, simd: S, products: &[Product]) {
        let tokens = self.inputs::<N>(products);
        let block_bytes = 2 * S::LANES * F::BYTES;
        let part_bytes = block_bytes * 32 / F::WEIGHTS;
        simd.enter(
            #[inline(always)]
            || {
                for (index, panel) in
                    self.weights.chunks_exact(2 * S::LANES * self.packing.row_bytes).enumerate()
                {
                    let totals = tile::multiply::<S, F, N>(
                        simd,
                        panel,
                        tokens,
                        #[inline(always)]
                        |part| {
                            if S::STREAMS_UNAIDED && N == 1 && F::WEIGHTS == 32 {
                                return;
                            }
                            let start = panel.as_ptr().wrapping_add(part * part_bytes + block_bytes + AHEAD);
                            for line in 0..part_bytes.div_ceil(CACHE_LINE) {
                                simd.prefetch(start.wrapping_add(line * CACHE_LINE));
                            }
                        },
                    );
                    self.store(simd, index, products, totals);
                }
            },
        );
    }

    /// It also fetches `length` bytes from `upcoming` on.
    fn multiply_unpacked<S: Integers, F: Format, const N: usize>(
        &self,
        simd: S,
        products: &[Product],
        unpacked: &[u8],
        upcoming: *const u8,
        length: usize,
    ) {
        let tokens = self.inputs::<N>(products);
        let parts = self.packing.columns / 32;
        let part_bytes = 2 * S::LANES * Unpacked::<F>::BYTES;
        let step = length.div_ceil(unpacked.len() / part_bytes);
        simd.enter(
            #[inline(always)]
            || {
                for (index, panel) in unpacked.chunks_exact(parts * part_bytes).enumerate() {
                    let totals = tile::multiply::<S, Unpacked<F>, N>(
                        simd,
                        panel,
                        tokens,
                        #[inline(always)]
                        |part| simd.prefetch(upcoming.wrapping_add((index * parts + part) * step)),
                    );
                    self.store(simd, index, products, totals);
                }
            },
        );
    }

    #[inline(always)]
    fn inputs<const N: usize>(&self, products: &[Product]) -> [&[Activations]; N] {
        let parts = self.packing.columns / 32;
        array::from_fn(|token| &self.activations[products[token].input * parts..][..parts])
    }

    #[inline(always)]
    fn store<S: Integers, const N: usize>(
        &self,
        simd: S,
        panel: usize,
        products: &[Product],
        totals: [[S::F; 2]; N],
    ) {
        let row = self.first_row + panel * 2 * S::LANES;
        for (token, [first, second]) in totals.into_iter().enumerate() {
            // SAFETY: by the contract of `multiply`.
            let output =
                unsafe { self.output.part(products[token].output * self.packing.rows + row, 2 * S::LANES) };
            simd.store(output, first);
            simd.store(&mut output[S::LANES..], second);
        }
    }
}
