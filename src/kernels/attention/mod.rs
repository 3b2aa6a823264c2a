//! Attention, in 32-bit floats. A cell's key and value are read once for all the heads that share them.

mod cache;
mod sight;
mod single;
#[cfg(test)]
mod tests;
mod tiled;

use half::f16;

use self::{cache::Cache, sight::Sight};
use crate::{
    kernels::{
        Isa, Shared, Team,
        simd::{Floats, with_floats},
    },
    shared::device::CacheType,
};

/// A shorter run of tokens would leave too many lanes empty to be tiled.
pub(super) const SHORTEST_RUN: usize = 8;

/// A vector for each head of each row. A row is a token or a cell.
#[derive(Clone, Copy)]
pub(crate) struct Grid<'a, T> {
    pub data: &'a [T],
    pub row_stride: usize,
    pub head_stride: usize,
}

impl<T> Grid<'_, T> {
    #[inline(always)]
    fn offset(&self, row: usize, head: usize) -> usize {
        row * self.row_stride + head * self.head_stride
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Attention<'a> {
    pub tokens: usize,
    /// So many tokens at the end of each run are never tiled. They get the very bits that they would
    /// get in a batch of one, from a team of the same size.
    pub tail: usize,
    pub cells: usize,
    pub heads: usize,
    /// It divides `heads`.
    pub kv_heads: usize,
    pub key_size: usize,
    pub value_size: usize,
    pub queries: Grid<'a, f32>,
    pub cache_type: CacheType,
    pub keys: Grid<'a, u8>,
    pub values: Grid<'a, u8>,
    /// A 16-bit float for each token and cell, the same for every head, to add to the score.
    pub mask: Option<Grid<'a, u16>>,
    pub scale: f32,
    /// What scores approach and never pass, or 0.
    pub softcap: f32,
    /// For each head, the score of a further cell whose value is zero.
    pub sinks: Option<&'a [f32]>,
    /// A value for each head, token after token. It is zero for a token that sees no cell.
    pub output: Shared<'a, f32>,
}

impl<'a> Attention<'a> {
    pub(crate) fn covers(head_size: usize) -> bool {
        head_size.is_multiple_of(cache::STRIP)
    }

    /// The bytes of [`Team::work`].
    pub(crate) fn work(tokens: usize, heads: usize, value_size: usize, threads: usize) -> usize {
        Shared::room_for::<f32>(tokens.min(single::ROUND) * threads * single::partial_size(heads, value_size))
    }

    /// # Safety
    ///
    /// The whole team makes this call, each member once.
    pub(crate) unsafe fn compute(&self, isa: Isa, team: &Team) {
        with_floats!(isa, simd => match self.cache_type {
            CacheType::F16 => self.divide::<_, cache::F16>(simd, team),
            CacheType::Q8_0 => self.divide::<_, cache::Q8_0>(simd, team),
        });
    }

    /// A batch mixes prompts with other sequences' single tokens. Each kind goes its own way.
    fn divide<S: Floats, C: Cache>(&self, simd: S, team: &Team) {
        let (mut runs, mut singles, mut start) = (Vec::new(), Vec::new(), 0);
        let sight = simd.enter(
            #[inline(always)]
            || {
                let sight = Sight::of(self);
                for end in 1..=self.tokens {
                    if end == self.tokens || !sight.follows(end) {
                        if end - start >= SHORTEST_RUN + self.tail {
                            runs.push(start..end - self.tail);
                            start = end - self.tail;
                        }
                        singles.extend(start..end);
                        start = end;
                    }
                }
                sight
            },
        );
        single::attend::<S, C>(simd, self, &sight, &singles, team);
        tiled::attend::<S, C>(simd, self, &sight, &runs, team);
    }

    #[inline(always)]
    fn group(&self) -> usize {
        self.heads / self.kv_heads
    }

    #[inline(always)]
    fn mask_of(&self, token: usize) -> Option<&'a [u16]> {
        self.mask.map(|mask| &mask.data[mask.offset(token, 0)..][..self.cells])
    }

    #[inline(always)]
    fn mask_at(&self, token: usize, cell: u32) -> u16 {
        self.mask.map_or(0, |mask| mask.data[mask.offset(token, 0) + cell as usize])
    }

    fn bias(&self, token: usize, cell: u32) -> f32 {
        f16::from_bits(self.mask_at(token, cell)).to_f32()
    }

    /// From the product of a query and a key.
    #[inline(always)]
    fn score<S: Floats>(&self, simd: S, product: S::F) -> S::F {
        if self.softcap == 0.0 {
            return simd.mul(product, simd.splat(self.scale));
        }
        simd.mul(
            simd.tanh(simd.mul(product, simd.splat(self.scale / self.softcap))),
            simd.splat(self.softcap),
        )
    }

    /// What turns a weighted sum into the result. Weights are relative to that of the `highest` score.
    #[inline(always)]
    fn normalizer(&self, head: usize, highest: f32, weights: f32) -> f32 {
        if weights == 0.0 {
            0.0
        } else {
            1.0 / (weights + self.sinks.map_or(0.0, |sinks| (sinks[head] - highest).exp()))
        }
    }

    /// # Safety
    ///
    /// No other member takes the same.
    #[inline(always)]
    unsafe fn output_of(&self, token: usize, head: usize) -> &'a mut [f32] {
        // SAFETY: by the contract.
        unsafe { self.output.part((token * self.heads + head) * self.value_size, self.value_size) }
    }
}
