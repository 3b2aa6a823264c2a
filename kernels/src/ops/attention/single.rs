//! Attention of tokens that are on their own, as in decoding. It is bound by memory.
//!
//! One job streams the keys, divided by cells, and leaves the scores. Another streams the values, divided
//! by heads and strips, because each sum must meet its cells in order.

use std::ops::Range;

use super::{
    operands::{Attention, LOWEST_REFERENCE, strip_start, weight},
    visibility::{HIDDEN, Single},
};
use crate::{
    executor::{Executor, Shared, with_scratch},
    formats::cache::{Cache, STRIP},
    isa::Floats,
};

/// The tokens whose scores are kept at once.
const ROUND: usize = 8;
/// The cells that are worked on together, while as many are fetched.
const BLOCK: usize = 16;

/// One head's scores or weights for a block of cells.
type Scores = [f32; BLOCK];

pub(super) fn attend<S: Floats, C: Cache>(
    simd: S,
    attention: &Attention,
    executor: &Executor,
    output: Shared<f32>,
) {
    let heads = attention.heads;
    for singles in attention.visibility.singles.chunks(ROUND) {
        let mut count = 0;
        let tokens = Vec::from_iter(singles.iter().map(|single| {
            let first = count;
            count += single.cells.len().div_ceil(BLOCK);
            (Token { simd, attention, single }, first..count)
        }));
        with_scratch(count * heads, |scores: &mut [Scores]| {
            let shared = Shared::new(scores);
            executor.run(count, 32, |claim| {
                for (token, blocks) in &tokens {
                    let own = claim.start.max(blocks.start)..claim.end.min(blocks.end);
                    if !own.is_empty() {
                        // SAFETY: the blocks are this task's.
                        let scores = unsafe { shared.part(own.start * heads, own.len() * heads) };
                        token.score::<C>(own.start - blocks.start, scores);
                    }
                }
            });

            // The wider a task's part of each cell, the better memory serves it.
            let strips = attention.kv_heads * attention.value_size.div_ceil(STRIP);
            let parts = executor.threads().div_ceil(tokens.len()).min(strips);
            executor.run(tokens.len() * parts, 1, |task| {
                let (token, blocks) = &tokens[task.start / parts];
                let part = task.start % parts;
                let scores = &scores[blocks.start * heads..blocks.end * heads];
                token.weigh::<C>(strips * part / parts..strips * (part + 1) / parts, scores, output);
            });
        });
    }
}

#[derive(Clone, Copy)]
struct Token<'a, S> {
    simd: S,
    attention: &'a Attention<'a>,
    single: &'a Single,
}

/// Evaluates `$body` for each few of the query heads that share a key head, with their count as a constant.
macro_rules! each_few {
    ($group:expr, $first:ident, $count:ident => $body:expr) => {
        let mut $first = 0;
        while $first < $group {
            // Four are two pairs where they do not fit the registers.
            let left = $group - $first;
            $first += match if left == S::BREADTH + 1 { S::BREADTH - 1 } else { S::BREADTH.min(left) } {
                1 => each_few!($count = 1, $body),
                2 => each_few!($count = 2, $body),
                3 => each_few!($count = 3, $body),
                _ => each_few!($count = 4, $body),
            };
        }
    };
    ($count:ident = $value:literal, $body:expr) => {{
        const $count: usize = $value;
        $body;
        $count
    }};
}

impl<S: Floats> Token<'_, S> {
    /// A block's cells, and how many of them are real. The last cell fills up the rest.
    #[inline(always)]
    fn block(self, index: usize) -> ([u32; BLOCK], usize) {
        let all = &self.single.cells;
        let rest = all.get(index * BLOCK..).unwrap_or_default();
        if let Some(whole) = rest.first_chunk() {
            return (*whole, BLOCK);
        }
        let mut cells = [all.last().copied().unwrap_or(0); BLOCK];
        cells[..rest.len()].copy_from_slice(rest);
        (cells, rest.len())
    }

    /// Gives every head's scores, block after block from the `first`.
    fn score<C: Cache>(self, first: usize, scores: &mut [Scores]) {
        let Self { simd, attention, single } = self;
        let group = attention.group();
        simd.enter(
            #[inline(always)]
            || {
                for (index, scores) in (first..).zip(scores.chunks_exact_mut(attention.heads)) {
                    let (cells, count) = self.block(index);
                    let (ahead, _) = self.block(index + 1);
                    for four in 0..count.div_ceil(4) {
                        let cells = [cells.as_chunks().0[four], ahead.as_chunks().0[four]];
                        for (kv_head, scores) in scores.chunks_exact_mut(group).enumerate() {
                            each_few!(group, head, G => {
                                self.multiply::<C, G>(kv_head, head, cells, four, &mut scores[head..])
                            });
                        }
                    }

                    let mut biases = [HIDDEN.to_le_bytes(); BLOCK];
                    for (bias, &cell) in biases.iter_mut().zip(&cells[..count]) {
                        *bias = attention.visibility.bias(single.token, cell).to_le_bytes();
                    }
                    for scores in scores {
                        scores[count..].fill(0.0);
                        for (scores, biases) in scores.chunks_exact_mut(S::LANES).zip(biases.chunks(S::LANES))
                        {
                            let bias = simd.load_halves(biases.as_flattened());
                            simd.store(scores, attention.score(simd, simd.load(scores), Some(bias)));
                        }
                    }
                }
            },
        );
    }

    /// The products of `G` of a key head's queries with the keys of four cells. It fetches four others.
    #[inline(always)]
    fn multiply<C: Cache, const G: usize>(
        self,
        kv_head: usize,
        head: usize,
        cells: [[u32; 4]; 2],
        four: usize,
        scores: &mut [Scores],
    ) {
        let size = self.attention.key_size;
        let mut products = [[self.simd.splat(0.0); 4]; G];
        for strip in 0..size / STRIP {
            self.add_products::<C, G>(kv_head, head, cells, strip * STRIP, STRIP, &mut products);
        }
        if !size.is_multiple_of(STRIP) {
            self.add_products::<C, G>(kv_head, head, cells, size - size % STRIP, size % STRIP, &mut products);
        }
        for (scores, products) in scores[..G].iter_mut().zip(products) {
            scores.as_chunks_mut().0[four] = self.simd.sums_of_fours(products);
        }
    }

    /// Each cell has four lanes of a head's `products`.
    #[inline(always)]
    fn add_products<C: Cache, const G: usize>(
        self,
        kv_head: usize,
        head: usize,
        [cells, ahead]: [[u32; 4]; 2],
        first: usize,
        count: usize,
        products: &mut [[S::F; 4]; G],
    ) {
        let Self { simd, attention, single } = self;
        let (mut queries, mut keys): ([&[f32]; G], [&[u8]; 4]) = ([&[]; G], [&[]; 4]);
        for (index, query) in queries.iter_mut().enumerate() {
            let start = attention.queries.offset(single.token, kv_head * attention.group() + head + index);
            *query = &attention.queries.data[start + first..][..count];
        }
        for (index, key) in keys.iter_mut().enumerate() {
            *key = C::numbers(&attention.keys, cells[index], kv_head, first, count);
            C::prefetch(simd, &attention.keys, ahead[index], kv_head, first);
        }
        let fours = S::LANES / 4;
        for vector in 0..count / S::LANES {
            let mut loaded = [simd.splat(0.0); 4];
            for (loaded, key) in loaded.iter_mut().zip(keys) {
                *loaded = C::load(simd, key, vector * S::LANES);
            }
            for (index, keys) in simd.transpose_fours(loaded).into_iter().enumerate() {
                for (products, query) in products.iter_mut().zip(queries) {
                    let query = simd.splat_four(&query.as_chunks().0[vector * fours + index % fours]);
                    products[index / fours] = simd.fma(query, keys, products[index / fours]);
                }
            }
        }
    }

    /// Gives the results of some strips, which are counted through all key heads.
    fn weigh<C: Cache>(self, strips: Range<usize>, scores: &[Scores], output: Shared<f32>) {
        let Self { simd, attention, single } = self;
        let group = attention.group();
        let per_head = attention.value_size.div_ceil(STRIP);
        let heads = strips.start / per_head * group..strips.end.div_ceil(per_head) * group;
        let places = Vec::from_iter(strips.map(|strip| (strip / per_head, strip % per_head)));
        let mut sums = vec![[0.0; STRIP]; places.len() * group];
        let mut weights = vec![[0.0; BLOCK]; heads.len()];
        let mut totals = vec![0.0; heads.len()];
        let mut references = vec![0.0; heads.len()];
        simd.enter(
            #[inline(always)]
            || {
                for (head, reference) in heads.clone().zip(&mut references) {
                    *reference = self.reference(head, scores);
                }
                for (index, scores) in scores.chunks_exact(attention.heads).enumerate() {
                    let (cells, count) = self.block(index);
                    let (ahead, _) = self.block(index + 1);
                    for (index, scores) in scores[heads.clone()].iter().enumerate() {
                        let reference = simd.splat(references[index]);
                        for lane in (0..BLOCK).step_by(S::LANES) {
                            let weight = weight(simd, simd.load(&scores[lane..]), reference);
                            simd.store(&mut weights[index][lane..], weight);
                        }
                        totals[index] = weights[index].iter().fold(totals[index], |total, weight| total + weight);
                    }
                    for (&(kv_head, strip), sums) in places.iter().zip(sums.chunks_exact_mut(group)) {
                        let weights = &weights[kv_head * group - heads.start..];
                        let place = (kv_head, strip_start(strip, attention.value_size));
                        each_few!(group, head, G => {
                            self.add_values::<C, G>(place, &cells[..count], &ahead, &weights[head..], &mut sums[head..])
                        });
                    }
                }
            },
        );
        for (&(kv_head, strip), sums) in places.iter().zip(sums.chunks_exact(group)) {
            let overlap = strip * STRIP - strip_start(strip, attention.value_size);
            for (head, sums) in (kv_head * group..).zip(sums) {
                let factor =
                    attention.normalizer(head, references[head - heads.start], totals[head - heads.start]);
                // SAFETY: the strip is this task's.
                let result =
                    unsafe { attention.result(output, (single.token, head), strip * STRIP, STRIP - overlap) };
                result.iter_mut().zip(&sums[overlap..]).for_each(|(result, sum)| *result = factor * sum);
            }
        }
    }

    /// The whole number that is nearest to a head's highest score.
    #[inline(always)]
    fn reference(self, head: usize, scores: &[Scores]) -> f32 {
        let simd = self.simd;
        let mut highest = simd.splat(LOWEST_REFERENCE);
        for scores in scores.chunks_exact(self.attention.heads) {
            for scores in scores[head].chunks_exact(S::LANES) {
                highest = simd.max(highest, simd.load(scores));
            }
        }
        simd.greatest(simd.round(highest))
    }

    /// Adds a strip of each cell's value, by its weights, to the sums of `G` heads.
    #[inline(always)]
    fn add_values<C: Cache, const G: usize>(
        self,
        (kv_head, first): (usize, usize),
        cells: &[u32],
        ahead: &[u32; BLOCK],
        weights: &[Scores],
        sums: &mut [[f32; STRIP]],
    ) {
        let Self { simd, attention, .. } = self;
        let (weights, sums) = (&weights[..G], &mut sums[..G]);
        for column in (0..STRIP / S::LANES / 4).map(|index| index * 4 * S::LANES) {
            let mut held = [[simd.splat(0.0); 4]; G];
            for (held, sums) in held.iter_mut().zip(&*sums) {
                for (vector, held) in held.iter_mut().enumerate() {
                    *held = simd.load(&sums[column + vector * S::LANES..]);
                }
            }
            for (place, &cell) in cells.iter().enumerate() {
                let values = C::numbers(&attention.values, cell, kv_head, first, STRIP);
                if column == 0 {
                    C::prefetch(simd, &attention.values, ahead[place % BLOCK], kv_head, first);
                }
                for vector in 0..4 {
                    let value = C::load(simd, values, column + vector * S::LANES);
                    for (held, weights) in held.iter_mut().zip(weights) {
                        held[vector] = simd.fma(simd.splat(weights[place % BLOCK]), value, held[vector]);
                    }
                }
            }
            for (held, sums) in held.into_iter().zip(&mut *sums) {
                for (vector, held) in held.into_iter().enumerate() {
                    simd.store(&mut sums[column + vector * S::LANES..], held);
                }
            }
        }
    }
}
