//! Multiplies quantised weights by activations, which are rounded to eight bits in blocks of 32 as ggml's are.
//!
//! This file divides the work among a team. A member's piece of it is a [`Chunk`].

mod chunk;
mod packing;
mod tile;

use std::ops::Range;

pub use self::packing::Packing;
pub(super) use self::packing::lanes;
use self::{
    chunk::{Chunk, Product},
    tile::Activations,
};
use crate::{
    executor::{Claims, Shared, Team},
    formats::{
        weights::{Format, Unpacked},
        with_format,
    },
    isa::{Integers, Isa, with_integers},
};

/// Up to this many inputs, each thread rounds them all: that is quicker than to read the others' work.
const FEW: usize = 4;
/// The unpacked weights that stay in the second-level cache while every token passes.
const CHUNK_BYTES: usize = 192 << 10;

/// The operands of the products of packed weights and the activations of some tokens.
pub struct Matmul<'a> {
    pub packing: Packing,
    pub weights: &'a [u8],
    /// The activations of each token.
    pub inputs: &'a [&'a [f32]],
    /// In a mixture, the expert of each product. Each input has the same number of products, one after
    /// another. Otherwise each input has one product.
    pub experts: Option<&'a [usize]>,
    /// A float for each row, product after product.
    pub output: Shared<'a, f32>,
}

impl Matmul<'_> {
    /// The bytes of [`Team::work`] for so many inputs.
    #[inline]
    pub fn work(packing: Packing, inputs: usize, threads: usize) -> usize {
        Claims::room(threads)
            + Shared::room_for::<u8>(threads * scratch_bytes(packing))
            + Shared::room_for::<Activations>(inputs * packing.columns / 32)
    }

    /// # Safety
    ///
    /// The whole team makes this call, each member once.
    pub unsafe fn compute(&self, team: &Team) {
        let Packing { isa, quant, .. } = self.packing;
        let _: Option<()> =
            with_integers!(isa, simd => with_format!(quant, F => self.divide::<_, F>(simd, team)));
    }

    fn divide<S: Integers, F: Format>(&self, simd: S, team: &Team) {
        let packing = self.packing;
        let products = self.products();
        let groups = Vec::from_iter(products.chunk_by(|a, b| a.expert == b.expert));
        let panels = packing.rows / packing.height;
        // SAFETY: by the contract of `compute`. There is a barrier before the first claim.
        let (claims, rest) = unsafe { Claims::new(team, groups.len() * panels) };
        let (scratch, rest) = rest.split(Shared::room_for::<u8>(team.size * scratch_bytes(packing)));
        // SAFETY: each member has its own part.
        let scratch =
            unsafe { scratch.cast().part(team.index * scratch_bytes(packing), scratch_bytes(packing)) };
        let mut own = Vec::new();
        let activations = self.round_all::<S, F>(simd, team, &mut own, rest);

        let panel_bytes = packing.height * packing.row_bytes;
        for claim in claims.take(chunk_panels(packing)) {
            for (index, products) in
                groups.iter().enumerate().take(claim.end.div_ceil(panels)).skip(claim.start / panels)
            {
                let first = claim.start.saturating_sub(index * panels);
                let count = (claim.end - index * panels).min(panels) - first;
                let start = (products[0].expert * panels + first) * panel_bytes;
                let chunk = Chunk {
                    weights: &self.weights[start..][..count * panel_bytes],
                    first_row: first * packing.height,
                    packing,
                    activations,
                    output: self.output,
                };
                // SAFETY: these panels of this expert are the member's, and no other expert has its products.
                unsafe { chunk.multiply::<S, F>(simd, products, scratch) };
            }
        }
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

    /// Rounds every input, into the member's `own` memory or the team's. It passes one barrier.
    fn round_all<'a, S: Integers, F: Format>(
        &self,
        simd: S,
        team: &Team,
        own: &'a mut Vec<Activations>,
        shared: Shared<'a, u8>,
    ) -> &'a [Activations] {
        let count = self.inputs.len();
        let blocks = self.packing.columns / 32;
        if count <= FEW {
            own.resize(count * blocks, Activations::default());
            self.round::<S, F>(simd, 0..count, own);
            (team.barrier)();
            return own;
        }
        let inputs = team.share(count);
        // SAFETY: they are plain numbers. Each input is one member's before the barrier, and nothing
        // writes them after it.
        unsafe {
            let shared = shared.cast::<Activations>();
            self.round::<S, F>(
                simd,
                inputs.clone(),
                shared.part(inputs.start * blocks, inputs.len() * blocks),
            );
            (team.barrier)();
            shared.read(0, count * blocks)
        }
    }

    fn round<S: Integers, F: Format>(&self, simd: S, inputs: Range<usize>, to: &mut [Activations]) {
        simd.enter(
            #[inline(always)]
            || {
                for (input, to) in
                    self.inputs[inputs].iter().zip(to.chunks_exact_mut(self.packing.columns / 32))
                {
                    for (values, to) in input.as_chunks().0.iter().zip(to) {
                        *to = Activations::new::<S, F>(simd, values);
                    }
                }
            },
        );
    }
}

fn unpacked_panel_bytes(packing: Packing) -> usize {
    packing.height * packing.columns / 32 * with_format!(packing.quant, F => Unpacked::<F>::BYTES)
}

fn chunk_panels(packing: Packing) -> usize {
    (CHUNK_BYTES / unpacked_panel_bytes(packing)).max(1)
}

/// The memory in which a member unpacks a chunk.
fn scratch_bytes(packing: Packing) -> usize {
    chunk_panels(packing) * unpacked_panel_bytes(packing)
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
