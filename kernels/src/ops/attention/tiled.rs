//! Attention of a run of tokens that see much the same cells, as in a prompt. It is bound by arithmetic.
//!
//! The lanes of a vector are queries: the heads of one key head, token after token. So keys and values
//! need no transposing, both products are plain multiply-adds, and softmax never adds across lanes.

use std::ops::Range;

use super::{operands::Attention, visibility::VisibilityMask};
use crate::{
    executor::Team,
    formats::{
        Grid,
        cache::{Cache, STRIP},
    },
    isa::Floats,
};

/// The cells whose scores are kept at once.
const SPAN: usize = 32;
const MAX_LANES: usize = 16;

/// Some of one key head's queries, counted as `token * group + head within the group`.
struct Tile<'a, S> {
    simd: S,
    attention: &'a Attention<'a>,
    visibility: &'a VisibilityMask,
    kv_head: usize,
    queries: Range<usize>,
}

pub(super) fn attend<S: Floats, C: Cache>(
    simd: S,
    attention: &Attention,
    visibility: &VisibilityMask,
    runs: &[Range<usize>],
    team: &Team,
) {
    let group = attention.group();
    let size = S::BREADTH * S::LANES;
    let tiles = runs.iter().flat_map(|run| {
        (run.start * group..run.end * group)
            .step_by(size)
            .map(move |first| first..(first + size).min(run.end * group))
    });
    let tiles = (0..attention.kv_heads).flat_map(|kv_head| {
        tiles.clone().map(move |queries| Tile { simd, attention, visibility, kv_head, queries })
    });
    // Later tokens see more, so tiles are dealt to the members in an order that is reversed every other time.
    for (index, tile) in tiles.enumerate() {
        let place = index % (2 * team.size);
        if place.min(2 * team.size - 1 - place) == team.index {
            let attend = match tile.queries.len().div_ceil(S::LANES) {
                1 => Tile::attend::<C, 1>,
                2 => Tile::attend::<C, 2>,
                4 if const { S::BREADTH >= 4 } => Tile::attend::<C, 4>,
                _ => Tile::attend::<C, 3>,
            };
            attend(&tile);
        }
    }
}

/// A strip of each cell of a span, as floats.
#[repr(align(64))]
struct Strips([[f32; STRIP]; SPAN]);

impl<S: Floats> Tile<'_, S> {
    /// The token and the head of a lane. Those beyond the last query repeat it.
    #[inline(always)]
    fn query(&self, lane: usize) -> (usize, usize) {
        let query = (self.queries.start + lane).min(self.queries.end - 1);
        let group = self.attention.group();
        (query / group, self.kv_head * group + query % group)
    }

    fn attend<C: Cache, const V: usize>(&self) {
        self.simd.enter(
            #[inline(always)]
            || self.attend_inlined::<C, V>(),
        );
    }

    #[inline(always)]
    fn attend_inlined<C: Cache, const V: usize>(&self) {
        let Self { simd, attention, .. } = *self;
        let owners = Vec::from_iter((0..V * S::LANES).map(|lane| self.query(lane)));
        let (cells, common) = self.visibility.cells(owners[0].0..owners[owners.len() - 1].0 + 1);
        let unmasked = if self.visibility.is_biased { 0 } else { common };
        let queries = self.transposed_queries::<V>(&owners);

        let zeros = [simd.splat(0.0); V];
        let mut highest = [simd.splat(f32::MIN); V];
        let mut totals = zeros;
        let mut sums = vec![zeros; attention.value_size];
        let mut strips = Strips([[0.0; STRIP]; SPAN]);
        let mut scores = [zeros; SPAN];
        for start in (0..cells.len()).step_by(SPAN) {
            let (span, ahead) = cells[start..].split_at(SPAN.min(cells.len() - start));
            for (strip, queries) in queries.as_chunks::<STRIP>().0.iter().enumerate() {
                self.widen::<C>(&attention.keys, span, ahead, strip, &mut strips);
                let fours = scores.as_chunks_mut::<4>().0.iter_mut().zip(strips.0.as_chunks::<4>().0);
                for (scores, keys) in fours.take(span.len().div_ceil(4)) {
                    let mut products = if strip == 0 { [zeros; 4] } else { *scores };
                    for (index, queries) in queries.iter().enumerate() {
                        add_outer(
                            simd,
                            &mut products,
                            [keys[0][index], keys[1][index], keys[2][index], keys[3][index]],
                            queries,
                        );
                    }
                    *scores = products;
                }
            }

            let scores = &mut scores[..span.len()];
            let before = highest;
            for (index, (scores, &cell)) in scores.iter_mut().zip(span).enumerate() {
                for vector in 0..V {
                    scores[vector] = attention.score(simd, scores[vector]);
                    if start + index >= unmasked {
                        scores[vector] =
                            simd.add(scores[vector], self.bias(&owners[vector * S::LANES..], cell));
                    }
                    highest[vector] = simd.max(highest[vector], scores[vector]);
                }
            }
            let mut factors = zeros;
            for vector in 0..V {
                factors[vector] = simd.exp(simd.sub(before[vector], highest[vector]));
                totals[vector] = simd.mul(totals[vector], factors[vector]);
                for scores in &mut *scores {
                    scores[vector] = simd.exp(simd.sub(scores[vector], highest[vector]));
                    totals[vector] = simd.add(totals[vector], scores[vector]);
                }
            }

            for (strip, sums) in sums.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
                self.widen::<C>(&attention.values, span, ahead, strip, &mut strips);
                for (four, sums) in sums.as_chunks_mut::<4>().0.iter_mut().enumerate() {
                    let mut new = *sums;
                    for row in &mut new {
                        for (sum, factor) in row.iter_mut().zip(factors) {
                            *sum = simd.mul(*sum, factor);
                        }
                    }
                    for (weights, values) in scores.iter().zip(&strips.0) {
                        add_outer(simd, &mut new, values.as_chunks().0[four], weights);
                    }
                    *sums = new;
                }
            }
        }
        self.write(&owners, &sums, highest, totals);
    }

    #[inline(always)]
    fn transposed_queries<const V: usize>(&self, owners: &[(usize, usize)]) -> Vec<[S::F; V]> {
        let Attention { queries, key_size, .. } = self.attention;
        let mut numbers = vec![0.0; key_size * V * S::LANES];
        for (lane, &(token, head)) in owners.iter().enumerate() {
            for (row, &number) in
                numbers.chunks_exact_mut(V * S::LANES).zip(&queries.data[queries.offset(token, head)..])
            {
                row[lane] = number;
            }
        }
        let mut transposed = vec![[self.simd.splat(0.0); V]; *key_size];
        for (vector, numbers) in transposed.as_flattened_mut().iter_mut().zip(numbers.chunks_exact(S::LANES))
        {
            *vector = self.simd.load(numbers);
        }
        transposed
    }

    #[inline(always)]
    fn widen<C: Cache>(
        &self,
        grid: &Grid<u8>,
        cells: &[u32],
        ahead: &[u32],
        strip: usize,
        strips: &mut Strips,
    ) {
        for (index, (&cell, floats)) in cells.iter().zip(&mut strips.0).enumerate() {
            C::prefetch(self.simd, grid, *ahead.get(index).unwrap_or(&cell), self.kv_head, strip);
            let bytes = C::strip(grid, cell, self.kv_head, strip);
            for (vector, floats) in floats.chunks_exact_mut(S::LANES).enumerate() {
                self.simd.store(floats, C::load(self.simd, bytes, vector * S::LANES));
            }
        }
    }

    /// What the mask adds to a vector of scores.
    #[inline(always)]
    fn bias(&self, owners: &[(usize, usize)], cell: u32) -> S::F {
        let mut halves = [[0; 2]; MAX_LANES];
        for (half, &(token, _)) in halves.iter_mut().zip(&owners[..S::LANES]) {
            *half = self.attention.mask_at(token, cell).to_le_bytes();
        }
        self.simd.load_halves(halves.as_flattened())
    }

    #[inline(always)]
    fn write<const V: usize>(
        &self,
        owners: &[(usize, usize)],
        sums: &[[S::F; V]],
        highest: [S::F; V],
        totals: [S::F; V],
    ) {
        let mut peaks = [0.0; MAX_LANES];
        let mut weights = [0.0; MAX_LANES];
        let mut columns = vec![[0.0; MAX_LANES]; sums.len()];
        for (vector, owners) in owners[..self.queries.len()].chunks(S::LANES).enumerate() {
            self.simd.store(&mut peaks, highest[vector]);
            self.simd.store(&mut weights, totals[vector]);
            for (column, sums) in columns.iter_mut().zip(sums) {
                self.simd.store(column, sums[vector]);
            }
            for (lane, &(token, head)) in owners.iter().enumerate() {
                let factor = self.attention.normalizer(head, peaks[lane], weights[lane]);
                // SAFETY: each query is in one tile, and each tile is one member's.
                let output = unsafe { self.attention.output_of(token, head) };
                for (output, column) in output.iter_mut().zip(&columns) {
                    *output = factor * column[lane];
                }
            }
        }
    }
}

#[inline(always)]
fn add_outer<S: Floats, const V: usize>(
    simd: S,
    sums: &mut [[S::F; V]; 4],
    numbers: [f32; 4],
    vectors: &[S::F; V],
) {
    for (sums, number) in sums.iter_mut().zip(numbers) {
        for (sum, &vector) in sums.iter_mut().zip(vectors) {
            *sum = simd.fma(simd.splat(number), vector, *sum);
        }
    }
}
