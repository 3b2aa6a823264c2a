//! Attention of a run of tokens that see much the same cells, as in a prompt. It is bound by arithmetic.
//!
//! The lanes of a vector are queries: the heads of one key head, token after token. So keys and values
//! need no transposing, both products are plain multiply-adds, and softmax never adds across lanes.

use std::ops::Range;

use super::operands::{Attention, LOWEST_REFERENCE, strip_start, weight};
use crate::{
    executor::{Executor, Shared, with_scratch},
    formats::{
        Grid,
        cache::{Cache, STRIP},
    },
    isa::{Floats, MAX_LANES},
};

/// The cells whose scores are kept at once.
const SPAN: usize = 32;

/// Some of one key head's queries, counted as `token * group + head within the group`.
struct Tile<'a, S> {
    simd: S,
    attention: &'a Attention<'a>,
    kv_head: usize,
    queries: Range<usize>,
    output: Shared<'a, f32>,
}

pub(super) fn attend<S: Floats, C: Cache>(
    simd: S,
    attention: &Attention,
    runs: &[Range<usize>],
    executor: &Executor,
    output: Shared<f32>,
) {
    let group = attention.group();
    let size = S::BREADTH * S::LANES;
    // Later tokens see more. They come first, so that the last tasks are short.
    let tiles = Vec::from_iter(runs.iter().flat_map(|run| {
        let firsts = (run.start * group..run.end * group).step_by(size).rev();
        firsts.map(move |first| first..(first + size).min(run.end * group))
    }));
    executor.run(attention.kv_heads * tiles.len(), 1, |task| {
        let queries = tiles[task.start % tiles.len()].clone();
        let attend = match queries.len().div_ceil(S::LANES) {
            1 => Tile::attend::<C, 1>,
            2 => Tile::attend::<C, 2>,
            4 if const { S::BREADTH >= 4 } => Tile::attend::<C, 4>,
            _ => Tile::attend::<C, 3>,
        };
        attend(&Tile { simd, attention, kv_head: task.start / tiles.len(), queries, output });
    });
}

/// A strip of the value of each cell of a span, as floats.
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
        with_scratch(4 * self.attention.key_size, |keys| {
            self.simd.enter(
                #[inline(always)]
                || self.attend_inlined::<C, V>(keys),
            )
        });
    }

    /// `keys` has room for four.
    #[inline(always)]
    fn attend_inlined<C: Cache, const V: usize>(&self, keys: &mut [f32]) {
        let Self { simd, attention, .. } = *self;
        let owners = Vec::from_iter((0..V * S::LANES).map(|lane| self.query(lane)));
        let tokens = owners[0].0..owners[owners.len() - 1].0 + 1;
        let cells = attention.visibility.cells(tokens.clone());
        let is_masked = attention.visibility.is_masked(tokens);
        let queries = self.transposed_queries::<V>(&owners);

        let zeros = [simd.splat(0.0); V];
        let mut references = [simd.splat(LOWEST_REFERENCE); V];
        let mut totals = zeros;
        let mut sums = vec![zeros; attention.value_size];
        let mut strips = Strips([[0.0; STRIP]; SPAN]);
        let mut scores = [zeros; SPAN];
        for start in (0..cells.len()).step_by(SPAN) {
            let (span, ahead) = cells[start..].split_at(SPAN.min(cells.len() - start));
            for (index, (cells, scores)) in span.chunks(4).zip(scores.as_chunks_mut().0).enumerate() {
                self.widen_keys::<C>(cells, ahead.get(4 * index..).unwrap_or_default(), keys);
                multiply(simd, &queries, keys, scores);
            }

            let scores = &mut scores[..span.len()];
            let mut highest = references;
            for (scores, &cell) in scores.iter_mut().zip(span) {
                let is_masked = is_masked(cell);
                for vector in 0..V {
                    let bias =
                        if is_masked { Some(self.bias(&owners[vector * S::LANES..], cell)) } else { None };
                    scores[vector] = attention.score(simd, scores[vector], bias);
                    highest[vector] = simd.max(highest[vector], scores[vector]);
                }
            }
            let mut factors = zeros;
            for vector in 0..V {
                let reference = simd.round(highest[vector]);
                factors[vector] = simd.exp2_whole(simd.sub(references[vector], reference));
                references[vector] = reference;
                totals[vector] = simd.mul(totals[vector], factors[vector]);
                for scores in &mut *scores {
                    scores[vector] = weight(simd, scores[vector], reference);
                    totals[vector] = simd.add(totals[vector], scores[vector]);
                }
            }

            for (strip, sums) in sums.chunks_mut(STRIP).enumerate() {
                let first = strip_start(strip, attention.value_size);
                for (index, (&cell, floats)) in span.iter().zip(&mut strips.0).enumerate() {
                    let floats = &mut floats[..attention.value_size.min(STRIP)];
                    self.widen::<C>(
                        &attention.values,
                        [cell, *ahead.get(index).unwrap_or(&cell)],
                        first,
                        floats,
                    );
                }
                let overlap = strip * STRIP - first;
                for (four, sums) in (overlap / 4..STRIP / 4).zip(sums.as_chunks_mut::<4>().0) {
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
        self.write(&owners, &sums, references, totals);
    }

    /// Each number of the queries. The first of every four come first, then the second, and so on.
    #[inline(always)]
    fn transposed_queries<const V: usize>(&self, owners: &[(usize, usize)]) -> Vec<[S::F; V]> {
        let Attention { queries, key_size, .. } = *self.attention;
        let query = |&(token, head)| &queries.data[queries.offset(token, head)..][..key_size];
        for line in owners.iter().flat_map(|owner| query(owner).chunks(MAX_LANES)) {
            self.simd.prefetch(line.as_ptr().cast());
        }
        let mut transposed = vec![[self.simd.splat(0.0); V]; key_size];
        for (lane, owner) in owners.iter().enumerate() {
            for (place, vectors) in (0..4).zip(transposed.chunks_exact_mut(key_size / 4)) {
                for (vectors, four) in vectors.iter_mut().zip(query(owner).as_chunks::<4>().0) {
                    S::lanes_mut(&mut vectors[lane / S::LANES])[lane % S::LANES] = four[place];
                }
            }
        }
        transposed
    }

    /// Reads the keys of up to four cells.
    #[inline(always)]
    fn widen_keys<C: Cache>(&self, cells: &[u32], ahead: &[u32], keys: &mut [f32]) {
        let Attention { keys: grid, key_size, .. } = *self.attention;
        for (index, (&cell, key)) in cells.iter().zip(keys.chunks_exact_mut(key_size)).enumerate() {
            for first in (0..key_size.div_ceil(STRIP)).map(|strip| strip_start(strip, key_size)) {
                self.widen::<C>(&grid, [cell, *ahead.get(index).unwrap_or(&cell)], first, &mut key[first..]);
            }
        }
    }

    /// Reads as much of a cell's strip as `floats` has room for, and fetches that of the cell `ahead`.
    #[inline(always)]
    fn widen<C: Cache>(&self, grid: &Grid<u8>, [cell, ahead]: [u32; 2], first: usize, floats: &mut [f32]) {
        C::prefetch(self.simd, grid, ahead, self.kv_head, first);
        // A whole strip has a size that the compiler knows.
        match floats.first_chunk_mut::<STRIP>() {
            Some(strip) => {
                convert::<S, C>(self.simd, C::numbers(grid, cell, self.kv_head, first, STRIP), strip)
            }
            None => {
                convert::<S, C>(self.simd, C::numbers(grid, cell, self.kv_head, first, floats.len()), floats)
            }
        }
    }

    /// What the mask adds to a vector of scores.
    #[inline(always)]
    fn bias(&self, owners: &[(usize, usize)], cell: u32) -> S::F {
        let mut halves = [[0; 2]; MAX_LANES];
        for (half, &(token, _)) in halves.iter_mut().zip(&owners[..S::LANES]) {
            *half = self.attention.visibility.bias(token, cell).to_le_bytes();
        }
        self.simd.load_halves(halves.as_flattened())
    }

    #[inline(always)]
    fn write<const V: usize>(
        &self,
        owners: &[(usize, usize)],
        sums: &[[S::F; V]],
        references: [S::F; V],
        totals: [S::F; V],
    ) {
        for (index, &owner) in owners[..self.queries.len()].iter().enumerate() {
            let own = |vectors: &[S::F; V]| S::lanes(&vectors[index / S::LANES])[index % S::LANES];
            let factor = self.attention.normalizer(owner.1, own(&references), own(&totals));
            // SAFETY: each query is in one tile.
            let result = unsafe { self.attention.result(self.output, owner, 0, sums.len()) };
            for (result, sums) in result.iter_mut().zip(sums) {
                *result = factor * own(sums);
            }
        }
    }
}

#[inline(always)]
fn convert<S: Floats, C: Cache>(simd: S, numbers: &[u8], floats: &mut [f32]) {
    for (vector, floats) in floats.chunks_exact_mut(S::LANES).enumerate() {
        simd.store(floats, C::load(simd, numbers, vector * S::LANES));
    }
}

/// The products of four keys with the queries.
#[inline(always)]
fn multiply<S: Floats, const V: usize>(
    simd: S,
    queries: &[[S::F; V]],
    keys: &[f32],
    products: &mut [[S::F; V]; 4],
) {
    *products = add(simd, partial_sums(simd, queries, keys, 0), partial_sums(simd, queries, keys, 1));
    let others = add(simd, partial_sums(simd, queries, keys, 2), partial_sums(simd, queries, keys, 3));
    *products = add(simd, *products, others);
}

/// Of the numbers that have this `place` among each four.
#[inline(always)]
fn partial_sums<S: Floats, const V: usize>(
    simd: S,
    queries: &[[S::F; V]],
    keys: &[f32],
    place: usize,
) -> [[S::F; V]; 4] {
    let count = queries.len() / 4;
    let fours = keys.as_chunks::<4>().0;
    let (a, b) = (&fours[..count], &fours[count..][..count]);
    let (c, d) = (&fours[2 * count..][..count], &fours[3 * count..][..count]);
    let mut sums = [[simd.splat(0.0); V]; 4];
    for (index, queries) in queries[place * count..][..count].iter().enumerate() {
        add_outer(
            simd,
            &mut sums,
            [a[index][place], b[index][place], c[index][place], d[index][place]],
            queries,
        );
    }
    sums
}

#[inline(always)]
fn add<S: Floats, const V: usize>(
    simd: S,
    mut sums: [[S::F; V]; 4],
    others: [[S::F; V]; 4],
) -> [[S::F; V]; 4] {
    for (sum, &other) in sums.as_flattened_mut().iter_mut().zip(others.as_flattened()) {
        *sum = simd.add(*sum, other);
    }
    sums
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
