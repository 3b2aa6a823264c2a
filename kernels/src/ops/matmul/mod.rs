//! Multiplies packed weights by activations, which are rounded in blocks of 32: to eight bits as ggml's are,
//! or to fourteen for weights that are floats.
//!
//! This file divides the work into tasks. Each is a [`Chunk`].

mod chunk;
mod packing;
mod prefetch;
#[cfg(target_arch = "aarch64")]
mod quad;
mod tile;

pub use self::packing::Packing;
pub(super) use self::packing::height;
use self::{
    chunk::{Chunk, Product},
    tile::Activations,
};
use crate::{
    executor::{Executor, Shared, with_scratch},
    formats::{
        weights::{Format, Source},
        with_format,
    },
    isa::{Integers, Isa, Width, with_integers},
};

/// So many inputs are rounded in one task: for fewer, a job would cost more than it saves.
const FEW: usize = 4;
/// The products of one matrix are divided no further than into groups of this size.
const SMALLEST_GROUP: usize = 64;
/// With fewer, a thread would spend its time fetching all the activations from other cores. So the tokens are divided too.
const PANELS_A_THREAD: usize = 6;
/// Fetching ahead in a shorter share of the weights would mostly fetch those of other threads.
const SHORTEST_STREAM: usize = 96 << 10;
/// Wide weights need no unpacking, so their groups are small enough for the activations to stay in the cache.
const LARGEST_WIDE_GROUP: usize = 96;

/// The operands of the products of packed weights and the activations of some tokens.
pub struct Matmul<'a> {
    pub packing: Packing,
    pub weights: &'a [u8],
    /// The activations of each token.
    pub inputs: &'a [&'a [f32]],
    /// In a mixture, the expert of each product. Each input has the same number of products, one after
    /// another. Otherwise each input has one product.
    pub experts: Option<&'a [usize]>,
    /// A float to add for each row.
    pub biases: Option<&'a [f32]>,
}

impl Matmul<'_> {
    /// Gives a float for each row, product after product.
    pub fn compute(&self, executor: &Executor, output: &mut [f32]) {
        self.dispatch(None, executor, output);
    }

    /// Gives the results of only these panels' rows, and leaves the rest of `output` as it is.
    pub(super) fn compute_panels(&self, panels: &[usize], executor: &Executor, output: &mut [f32]) {
        assert!(panels.is_sorted_by(|a, b| a < b));
        self.dispatch(Some(panels), executor, output);
    }

    fn dispatch(&self, chosen: Option<&[usize]>, executor: &Executor, output: &mut [f32]) {
        let Packing { isa, quant, .. } = self.packing;
        let output = Shared::new(output);
        let _: Option<()> = with_integers!(isa, simd => {
            with_format!(quant, F => self.divide::<_, <F as Source>::Packed>(simd, chosen, executor, output))
        });
    }

    fn divide<S: Integers, F: Format>(
        &self,
        simd: S,
        chosen: Option<&[usize]>,
        executor: &Executor,
        output: Shared<f32>,
    ) {
        if const { matches!(F::WIDTH, Width::Wide) && !S::HAS_WIDE } {
            unreachable!("there is no such packing");
        }
        let packing = self.packing;
        let panels = packing.panels();
        let products = self.products();
        let parts = (PANELS_A_THREAD * (executor.threads() - 1)).div_ceil(panels).max(1);
        let size = products.len().div_ceil(parts).max(SMALLEST_GROUP);
        let size = if F::WIDTH == Width::Wide { size.min(LARGEST_WIDE_GROUP) } else { size };
        let groups =
            products.chunk_by(|a, b| a.expert == b.expert).flat_map(|products| products.chunks(size));
        let groups = Vec::from_iter(groups);

        let is_in_stream =
            chosen.is_none() && groups.len() * packing.bytes() / executor.threads() >= SHORTEST_STREAM;

        with_scratch(self.inputs.len() * packing.columns / F::PART, |activations| {
            self.round::<S, F>(simd, executor, activations);
            let multiply = |products: &[Product], first: usize, count: usize| {
                let start = (products[0].expert * panels + first) * packing.panel_bytes;
                let chunk = Chunk {
                    weights: &self.weights[start..][..count * packing.panel_bytes],
                    first_row: first * packing.height,
                    is_in_stream,
                    packing,
                    activations,
                    biases: self.biases,
                    output,
                };
                // SAFETY: a group's panel is one task's, and no other group has its products.
                unsafe { chunk.multiply::<S, F>(simd, products) };
            };
            if let Some(chosen) = chosen {
                return executor.run(chosen.len(), 1, |task| {
                    groups.iter().for_each(|products| multiply(products, chosen[task.start], 1));
                });
            }
            executor.run(groups.len() * panels, Chunk::most_panels::<F>(packing), |claim| {
                let own = claim.start / panels..claim.end.div_ceil(panels);
                for (index, products) in own.clone().zip(&groups[own]) {
                    let first = claim.start.saturating_sub(index * panels);
                    multiply(products, first, (claim.end - index * panels).min(panels) - first);
                }
            });
        });
    }

    /// In the order of their experts.
    fn products(&self) -> Vec<Product> {
        let Some(experts) = self.experts else {
            return (0..self.inputs.len()).map(|input| Product { expert: 0, input, output: input }).collect();
        };
        let mut products = Vec::from_iter(experts.iter().enumerate().map(|(output, &expert)| Product {
            expert,
            input: output * self.inputs.len() / experts.len(),
            output,
        }));
        products.sort_by_key(|product| product.expert);
        products
    }

    fn round<S: Integers, F: Format>(&self, simd: S, executor: &Executor, activations: &mut [Activations]) {
        let parts = self.packing.columns / F::PART;
        let activations = Shared::new(activations);
        executor.run(self.inputs.len().div_ceil(FEW), self.inputs.len(), |claim| {
            simd.enter(
                #[inline(always)]
                || {
                    for (index, input) in
                        self.inputs.iter().enumerate().take(claim.end * FEW).skip(claim.start * FEW)
                    {
                        // SAFETY: the input is this task's.
                        let rounded = unsafe { activations.part(index * parts, parts) };
                        for (values, to) in
                            input.as_chunks().0.iter().zip(rounded.chunks_exact_mut(32 / F::PART))
                        {
                            Activations::round::<S, F>(simd, values, self.packing.rounds_in_pairs, to);
                        }
                    }
                },
            )
        });
    }
}

#[cfg(test)]
mod tests;
