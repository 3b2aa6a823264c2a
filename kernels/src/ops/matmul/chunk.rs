//! One task of a matmul: some panels of one matrix, by the tokens that use that matrix.
//!
//! A few tokens decode the weights as they stream from memory. For many, the panels are unpacked once.

use std::array;

use super::{
    packing::Packing,
    prefetch::prefetch,
    tile::{self, Activations},
};
use crate::{
    executor::{Shared, with_scratch},
    formats::weights::{Format, Unpacked},
    isa::{Floats, Integers, Width},
};
#[cfg(target_arch = "aarch64")]
use {
    super::quad::{self, Multiplier, Pair},
    crate::isa::Isa,
};

/// From this many products on, panels are unpacked. On x86, every tile then has at most one token too few.
const MANY: usize = if cfg!(target_arch = "aarch64") { 7 } else { 20 };
/// The unpacked weights that stay in the second-level cache while every token passes.
const CHUNK_BYTES: usize = 192 << 10;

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
    /// Whether the panels after these are wanted too.
    pub is_in_stream: bool,
    pub packing: Packing,
    /// Of every input, one after another.
    pub activations: &'a [Activations],
    pub biases: Option<&'a [f32]>,
    pub output: Shared<'a, f32>,
}

/// The products in groups of nearly equal size, each of which fits the registers.
fn tiles<S: Integers>(products: &[Product]) -> impl ExactSizeIterator<Item = &[Product]> {
    let count = products.len().div_ceil(S::TOKENS);
    let bound = move |index: usize| products.len() * index / count;
    (0..count).map(move |index| &products[bound(index)..bound(index + 1)])
}

impl Chunk<'_> {
    pub(super) fn most_panels<F: Format>(packing: Packing) -> usize {
        match F::WIDTH {
            // Its activations are twice as large too, and each chunk reads them all.
            Width::Wide => (2 * CHUNK_BYTES).div_ceil(packing.panel_bytes),
            _ => (CHUNK_BYTES / (packing.height * packing.columns / F::PART * Unpacked::<F>::BYTES)).max(1),
        }
    }

    /// # Safety
    ///
    /// No other thread has the chunk's rows of these products.
    pub(super) unsafe fn multiply<S: Integers, F: Format>(&self, simd: S, products: &[Product]) {
        if products.len() < MANY {
            for tile in tiles::<S>(products) {
                let multiply = match tile.len() {
                    1 => Self::multiply_streaming::<S, F, 1>,
                    2 => Self::multiply_streaming::<S, F, 2>,
                    3 => Self::multiply_streaming::<S, F, 3>,
                    4 => Self::multiply_streaming::<S, F, 4>,
                    5 if const { S::TOKENS == 6 } => Self::multiply_streaming::<S, F, 5>,
                    6 if const { S::TOKENS == 6 } => Self::multiply_streaming::<S, F, 6>,
                    count => unreachable!("a tile of {count} tokens"),
                };
                multiply(self, simd, tile);
            }
            return;
        }
        if const { matches!(F::WIDTH, Width::Wide) } {
            return self.multiply_many::<S, F>(simd, products, self.weights);
        }
        #[cfg(target_arch = "aarch64")]
        match self.packing.isa {
            Isa::I8mm(i8mm) => return self.multiply_by_quads::<F>(i8mm, products),
            Isa::Dotprod(dotprod) => return self.multiply_by_quads::<F>(dotprod, products),
            Isa::Neon(_) => {}
        }
        self.with_unpacked::<S, F>(
            simd,
            2 * S::LANES * Unpacked::<F>::BYTES,
            #[inline(always)]
            |bytes, part, to| Unpacked::<F>::unpack(simd, bytes, part, to),
            |unpacked| self.multiply_many::<S, Unpacked<F>>(simd, products, unpacked),
        );
    }

    /// Has `unpack` make `part_bytes` of each part of each panel, and lends them all.
    fn with_unpacked<S: Floats, F: Format>(
        &self,
        simd: S,
        part_bytes: usize,
        unpack: impl Fn(&[u8], usize, &mut [u8]),
        user: impl FnOnce(&[u8]),
    ) {
        let parts = F::WEIGHTS / F::PART;
        let blocks = self.weights.chunks_exact(2 * S::LANES * F::BYTES);
        with_scratch(blocks.len() * parts * part_bytes, |unpacked| {
            simd.enter(
                #[inline(always)]
                || {
                    for (bytes, to) in blocks.zip(unpacked.chunks_exact_mut(parts * part_bytes)) {
                        for part in 0..parts {
                            unpack(bytes, part, &mut to[part * part_bytes..][..part_bytes]);
                        }
                    }
                },
            );
            user(unpacked);
        });
    }

    fn multiply_streaming<S: Integers, F: Format, const N: usize>(&self, simd: S, products: &[Product]) {
        let tokens = self.inputs::<F, N>(products);
        let parts = self.packing.columns / F::PART;
        let first = self.first_row / self.packing.height;
        let matrix = self.weights.as_ptr().wrapping_sub(first * self.packing.panel_bytes);
        simd.enter(
            #[inline(always)]
            || {
                for (index, panel) in self.weights.chunks_exact(self.packing.panel_bytes).enumerate() {
                    let (is_in_stream, before) = (self.is_in_stream, (first + index) * parts);
                    let totals = tile::multiply::<S, F, N>(
                        simd,
                        panel,
                        tokens,
                        #[inline(always)]
                        move |part| {
                            if is_in_stream {
                                prefetch::<S, F>(simd, matrix, before + part, N)
                            }
                        },
                    );
                    self.store(simd, index, products, totals);
                }
            },
        );
    }

    /// `panels` are the chunk's, in a format that needs no decoding. Memory is idle meanwhile, so each
    /// tile fetches a part of the weights that follow.
    fn multiply_many<S: Integers, F: Format>(&self, simd: S, products: &[Product], panels: &[u8]) {
        let tiles = tiles::<S>(products);
        let share = self.weights.len() / tiles.len();
        for (index, tile) in tiles.enumerate() {
            let multiply = match tile.len() {
                3 if const { S::TOKENS == 4 } => Self::multiply_cached::<S, F, 3>,
                4 if const { S::TOKENS == 4 } => Self::multiply_cached::<S, F, 4>,
                5 if const { S::TOKENS == 6 } => Self::multiply_cached::<S, F, 5>,
                6 if const { S::TOKENS == 6 } => Self::multiply_cached::<S, F, 6>,
                count => unreachable!("a tile of {count} tokens"),
            };
            multiply(
                self,
                simd,
                tile,
                panels,
                self.weights.as_ptr_range().end.wrapping_add(index * share),
                share,
            );
        }
    }

    /// It also fetches `length` bytes from `upcoming` on.
    fn multiply_cached<S: Integers, F: Format, const N: usize>(
        &self,
        simd: S,
        products: &[Product],
        panels: &[u8],
        upcoming: *const u8,
        length: usize,
    ) {
        let tokens = self.inputs::<F, N>(products);
        let parts = self.packing.columns / F::PART;
        let panels = panels.chunks_exact(2 * S::LANES * self.packing.columns / F::WEIGHTS * F::BYTES);
        let step = length.div_ceil(panels.len() * parts);
        simd.enter(
            #[inline(always)]
            || {
                for (index, panel) in panels.enumerate() {
                    let totals = tile::multiply::<S, F, N>(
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

    #[cfg(target_arch = "aarch64")]
    fn multiply_by_quads<F: Format>(&self, multiplier: impl Multiplier, products: &[Product]) {
        let simd = multiplier.simd();
        let part_bytes = quad::part_bytes::<F>();
        let multiply = |unpacked: &[u8], pairs: &mut [[Pair; 2]]| {
            multiplier.enter(
                #[inline(always)]
                || {
                    for tile in products.chunks(4) {
                        let [a, b, c, d] = self.inputs::<F, 4>(tile);
                        for (index, pairs) in pairs.iter_mut().enumerate() {
                            *pairs = [
                                Pair::new(multiplier, &a[index], &b[index]),
                                Pair::new(multiplier, &c[index], &d[index]),
                            ];
                        }
                        for (index, panel) in unpacked.chunks_exact(pairs.len() * part_bytes).enumerate() {
                            self.store(simd, index, tile, quad::multiply::<F>(multiplier, panel, pairs));
                        }
                    }
                },
            )
        };
        self.with_unpacked::<_, F>(
            simd,
            part_bytes,
            #[inline(always)]
            |bytes, part, to| quad::unpack::<F>(multiplier, bytes, part, to),
            |unpacked| with_scratch(self.packing.columns / F::PART, |pairs| multiply(unpacked, pairs)),
        );
    }

    /// If there are too few products, the last one's input fills up the rest.
    #[inline(always)]
    fn inputs<F: Format, const N: usize>(&self, products: &[Product]) -> [&[Activations]; N] {
        let parts = self.packing.columns / F::PART;
        array::from_fn(|token| {
            &self.activations[products[token.min(products.len() - 1)].input * parts..][..parts]
        })
    }

    #[inline(always)]
    fn store<S: Floats, const N: usize>(
        &self,
        simd: S,
        panel: usize,
        products: &[Product],
        totals: [[S::F; 2]; N],
    ) {
        let row = self.first_row + panel * 2 * S::LANES;
        let count = (self.packing.rows - row).min(2 * S::LANES);
        let mut biases = [simd.splat(0.0); 2];
        if let Some(all) = self.biases {
            copy_lanes(S::lanes_mut(&mut biases[0]), &all[row..]);
            copy_lanes(S::lanes_mut(&mut biases[1]), all.get(row + S::LANES..).unwrap_or_default());
        }
        for (token, [first, second]) in totals.into_iter().enumerate() {
            let Some(product) = products.get(token) else { break };
            // SAFETY: by the contract of `multiply`.
            let output = unsafe { self.output.part(product.output * self.packing.rows + row, count) };
            let (first, second) = (simd.add(first, biases[0]), simd.add(second, biases[1]));
            if count == 2 * S::LANES {
                simd.store(output, first);
                simd.store(&mut output[S::LANES..], second);
            } else {
                store_first_lanes::<S>(output, [first, second]);
            }
        }
    }
}

/// Copies as many as both have.
#[inline(always)]
fn copy_lanes(to: &mut [f32], from: &[f32]) {
    match from.get(..to.len()) {
        Some(whole) => to.copy_from_slice(whole),
        None => to[..from.len()].copy_from_slice(from),
    }
}

#[cold]
fn store_first_lanes<S: Floats>(output: &mut [f32], vectors: [S::F; 2]) {
    for (output, &lane) in output.iter_mut().zip(vectors.iter().flat_map(S::lanes)) {
        *output = lane;
    }
}
