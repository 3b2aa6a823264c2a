//! Attention of tokens that are on their own, as in decoding. It is bound by memory, so each thread
//! streams its share of a token's cells, for all heads, and the results are merged.

use super::{operands::Attention, visibility::VisibilityMask};
use crate::{
    executor::Team,
    formats::cache::{Cache, STRIP},
    isa::Floats,
};

/// The tokens whose partial results are kept at once.
pub(super) const ROUND: usize = 16;
/// The cells whose scores are kept at once.
const SPAN: usize = 256;
/// How many cells ahead keys and values are fetched.
const AHEAD: usize = 16;

/// What one thread has of one token, in floats: each head's sum of values, highest score and sum of weights.
pub(super) fn partial_size(heads: usize, value_size: usize) -> usize {
    (heads * (value_size + 2)).next_multiple_of(16)
}

pub(super) fn attend<S: Floats, C: Cache>(
    simd: S,
    attention: &Attention,
    visibility: &VisibilityMask,
    tokens: &[usize],
    team: &Team,
) {
    // SAFETY: floats are plain numbers.
    let work = unsafe { team.work.cast::<f32>() };
    let size = partial_size(attention.heads, attention.value_size);
    for (round, tokens) in tokens.chunks(ROUND).enumerate() {
        if round > 0 {
            (team.barrier)();
        }
        for (index, &token) in tokens.iter().enumerate() {
            // SAFETY: each member has its own place for each token.
            let partial = unsafe { work.part((index * team.size + team.index) * size, size) };
            simd.enter(
                #[inline(always)]
                || {
                    let cells = visibility.cells(token..token + 1).0;
                    let share = Share { simd, attention, token, is_biased: visibility.is_biased };
                    share.attend::<C>(&cells[team.share(cells.len())], partial);
                },
            );
        }
        (team.barrier)();
        for row in team.share(tokens.len() * attention.heads) {
            let index = row / attention.heads;
            let head = row % attention.heads;
            // SAFETY: nothing writes partial results until the next barrier, and each row is one member's.
            let (partials, output) = unsafe {
                (
                    work.read(index * team.size * size, team.size * size),
                    attention.output_of(tokens[index], head),
                )
            };
            simd.enter(
                #[inline(always)]
                || merge(attention, head, partials, output),
            );
        }
    }
}

#[inline(always)]
fn merge(attention: &Attention, head: usize, partials: &[f32], output: &mut [f32]) {
    let Attention { heads, value_size, .. } = *attention;
    let partials = partials.chunks_exact(partial_size(heads, value_size));
    let statistics = heads * value_size + 2 * head;
    let highest = partials.clone().map(|partial| partial[statistics]).fold(f32::MIN, f32::max);
    let mut total = 0.0;
    output.fill(0.0);
    for partial in partials {
        let factor = (partial[statistics] - highest).exp();
        total += factor * partial[statistics + 1];
        for (output, sum) in output.iter_mut().zip(&partial[head * value_size..]) {
            *output += factor * sum;
        }
    }
    let factor = attention.normalizer(head, highest, total);
    for output in output.iter_mut() {
        *output *= factor;
    }
}

/// One thread's work on one token.
#[derive(Clone, Copy)]
struct Share<'a, S> {
    simd: S,
    attention: &'a Attention<'a>,
    token: usize,
    is_biased: bool,
}

/// Calls a method for each few query heads that share a key head, with their count as a constant.
macro_rules! each_group {
    ($share:ident.$method:ident::<$cache:ty>($($argument:expr),*)) => {
        let group = $share.attention.group();
        for kv_head in 0..$share.attention.kv_heads {
            let mut head = kv_head * group;
            let end = (kv_head + 1) * group;
            while head < end {
                // Four are two pairs where they do not fit the registers.
                let count = if end - head == S::BREADTH + 1 { S::BREADTH - 1 } else { S::BREADTH.min(end - head) };
                match count {
                    1 => $share.$method::<$cache, 1>(kv_head, head, $($argument),*),
                    2 => $share.$method::<$cache, 2>(kv_head, head, $($argument),*),
                    3 => $share.$method::<$cache, 3>(kv_head, head, $($argument),*),
                    _ => $share.$method::<$cache, 4>(kv_head, head, $($argument),*),
                }
                head += count;
            }
        }
    };
}

impl<S: Floats> Share<'_, S> {
    #[inline(always)]
    fn attend<C: Cache>(self, cells: &[u32], partial: &mut [f32]) {
        let Attention { heads, value_size, .. } = *self.attention;
        let (sums, statistics) = partial.split_at_mut(heads * value_size);
        let statistics = &mut statistics.as_chunks_mut().0[..heads];
        sums.fill(0.0);
        statistics.fill([f32::MIN, 0.0]);
        let Some(&last) = cells.last() else { return };
        // The last cell, repeated, is something to fetch and to fill a group with.
        let count = cells.len();
        let cells = [cells, &[last; 2 * AHEAD]].concat();
        self.prefetch::<C>(&cells[..AHEAD]);

        let mut scores = vec![[0.0; SPAN]; heads];
        for start in (0..count).step_by(SPAN) {
            let length = SPAN.min(count - start);
            let cells = &cells[start..];
            for place in (0..length).step_by(4) {
                each_group!(self.score::<C>(cells, place, &mut scores));
            }
            let mut bias = [f32::NEG_INFINITY; SPAN];
            bias[..length].fill(0.0);
            if self.is_biased {
                for (bias, &cell) in bias.iter_mut().zip(&cells[..length]) {
                    *bias = self.attention.bias(self.token, cell);
                }
            }
            for ((scores, statistics), sums) in
                scores.iter_mut().zip(&mut *statistics).zip(sums.chunks_exact_mut(value_size))
            {
                self.softmax(&mut scores[..length.next_multiple_of(S::LANES)], &bias, statistics, sums);
            }

            for place in (0..length).step_by(AHEAD) {
                each_group!(self.weigh::<C>(cells, place..length.min(place + AHEAD), &scores, sums));
            }
        }
    }

    #[inline(always)]
    fn prefetch<C: Cache>(self, cells: &[u32]) {
        let attention = self.attention;
        for (grid, size) in [(&attention.keys, attention.key_size), (&attention.values, attention.value_size)]
        {
            for &cell in cells {
                for head in 0..attention.kv_heads {
                    for strip in 0..size / STRIP {
                        C::prefetch(self.simd, grid, cell, head, strip);
                    }
                }
            }
        }
    }

    /// The products of `G` heads' queries with the keys of four cells.
    #[inline(always)]
    fn score<C: Cache, const G: usize>(
        self,
        kv_head: usize,
        head: usize,
        cells: &[u32],
        place: usize,
        scores: &mut [[f32; SPAN]],
    ) {
        let Self { simd, attention, token, .. } = self;
        let ahead = &cells[place + AHEAD..][..4];
        let cells = &cells[place..][..4];
        let mut products = [[simd.splat(0.0); 4]; G];
        for strip in 0..attention.key_size / STRIP {
            let (mut queries, mut keys): ([&[f32]; G], [&[u8]; 4]) = ([&[]; G], [&[]; 4]);
            for (index, query) in queries.iter_mut().enumerate() {
                *query = &attention.queries.data
                    [attention.queries.offset(token, head + index) + strip * STRIP..][..STRIP];
            }
            for (index, key) in keys.iter_mut().enumerate() {
                *key = C::strip(&attention.keys, cells[index], kv_head, strip);
                C::prefetch(simd, &attention.keys, ahead[index], kv_head, strip);
            }
            for vector in 0..STRIP / S::LANES {
                for (index, key) in keys.iter().enumerate() {
                    let key = C::load(simd, key, vector * S::LANES);
                    for (products, query) in products.iter_mut().zip(queries) {
                        products[index] =
                            simd.fma(simd.load(&query[vector * S::LANES..]), key, products[index]);
                    }
                }
            }
        }
        for (scores, products) in scores[head..][..G].iter_mut().zip(products) {
            scores[place..][..4].copy_from_slice(&simd.sums(products));
        }
    }

    /// Turns products into weights, and scales what came before to the new highest score.
    #[inline(always)]
    fn softmax(self, scores: &mut [f32], bias: &[f32], [highest, total]: &mut [f32; 2], sums: &mut [f32]) {
        let simd = self.simd;
        let mut peaks = simd.splat(*highest);
        for (scores, bias) in scores.chunks_exact_mut(S::LANES).zip(bias.chunks_exact(S::LANES)) {
            let score = simd.add(self.attention.score(simd, simd.load(scores)), simd.load(bias));
            peaks = simd.max(peaks, score);
            simd.store(scores, score);
        }
        let peak = simd.greatest(peaks);
        let mut weights = simd.splat(0.0);
        for scores in scores.chunks_exact_mut(S::LANES) {
            let weight = simd.exp(simd.sub(simd.load(scores), simd.splat(peak)));
            weights = simd.add(weights, weight);
            simd.store(scores, weight);
        }
        if peak != *highest && *total != 0.0 {
            let factor = (*highest - peak).exp();
            for sum in sums.iter_mut() {
                *sum *= factor;
            }
            *total *= factor;
        }
        *highest = peak;
        *total += simd.sums([weights; 4])[0];
    }

    /// Adds the values of some cells, by their weights, to the sums of `G` heads.
    #[inline(always)]
    fn weigh<C: Cache, const G: usize>(
        self,
        kv_head: usize,
        head: usize,
        cells: &[u32],
        places: std::ops::Range<usize>,
        weights: &[[f32; SPAN]],
        sums: &mut [f32],
    ) {
        let Self { simd, attention, .. } = self;
        let weights = &weights[head..][..G];
        let breadth = 4 * S::LANES;
        for strip in 0..attention.value_size / STRIP {
            for column in (0..STRIP / breadth).map(|index| index * breadth) {
                let offset = |index: usize| (head + index) * attention.value_size + strip * STRIP + column;
                let mut added = [[simd.splat(0.0); 4]; G];
                for place in places.clone() {
                    let values = C::strip(&attention.values, cells[place], kv_head, strip);
                    if column == 0 {
                        C::prefetch(simd, &attention.values, cells[place + AHEAD], kv_head, strip);
                    }
                    for vector in 0..4 {
                        let value = C::load(simd, values, column + vector * S::LANES);
                        for (added, weights) in added.iter_mut().zip(weights) {
                            added[vector] = simd.fma(simd.splat(weights[place % SPAN]), value, added[vector]);
                        }
                    }
                }
                for (index, added) in added.into_iter().enumerate() {
                    for (sums, added) in
                        sums[offset(index)..][..breadth].chunks_exact_mut(S::LANES).zip(added)
                    {
                        simd.store(sums, simd.add(simd.load(sums), added));
                    }
                }
            }
        }
    }
}
