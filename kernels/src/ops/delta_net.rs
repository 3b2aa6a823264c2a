//! The gated delta net, which is the recurrent layer of Qwen3.5.
//!
//! A head's state is a square matrix. Each token makes it decay, corrects it towards giving the token's
//! value for its key, and reads it with its query. Rows do not depend on each other, so a strip of them
//! stays in the first-level cache while every token passes.

use crate::{
    executor::{Executor, Shared},
    formats::Grid,
    isa::{Floats, Isa, with_floats},
};

/// The rows of a state that are one piece of work.
const STRIP: usize = 16;
/// How many tokens ahead operands are fetched.
const AHEAD: usize = 2;

/// The operands for a batch in which every sequence has the same number of tokens.
pub struct DeltaNet<'a> {
    pub sequences: &'a [DeltaInputs<'a>],
    pub tokens: usize,
    pub heads: usize,
    /// The heads of the queries and the keys, which the others take in turn.
    pub key_heads: usize,
    pub head_size: usize,
    /// How many states of each sequence are kept: that after the last token, that before it, and so on.
    pub snapshots: usize,
}

/// One sequence's operands. A row of each grid is a token.
pub struct DeltaInputs<'a> {
    pub queries: Grid<'a, f32>,
    pub keys: Grid<'a, f32>,
    pub values: Grid<'a, f32>,
    /// The logarithm of the decay, for each token and head.
    pub gates: &'a [f32],
    /// The strength of the correction, likewise.
    pub betas: &'a [f32],
    /// The state of each head before the first token.
    pub states: &'a [f32],
}

impl DeltaNet<'_> {
    /// Whether the kernel takes heads of this size.
    #[inline]
    pub fn covers(head_size: usize) -> bool {
        matches!(head_size, 64 | 128)
    }

    /// Gives the result of each sequence, token and head, and then the state of each snapshot, sequence and head.
    pub fn compute(&self, isa: Isa, executor: &Executor, output: &mut [f32]) {
        let output = Shared::new(output);
        with_floats!(isa, simd => match self.head_size {
            64 => self.divide::<_, 64>(simd, executor, output),
            128 => self.divide::<_, 128>(simd, executor, output),
            size => unreachable!("a head of {size}"),
        });
    }

    fn divide<S: Floats, const SIZE: usize>(&self, simd: S, executor: &Executor, output: Shared<f32>) {
        let strips = SIZE / STRIP;
        executor.run(self.sequences.len() * self.heads * strips, strips, |claim| {
            for piece in claim {
                let head = piece / strips;
                simd.enter(
                    #[inline(always)]
                    || {
                        self.advance::<S, SIZE>(
                            simd,
                            head / self.heads,
                            head % self.heads,
                            piece % strips * STRIP,
                            output,
                        )
                    },
                );
            }
        });
    }

    /// Takes one strip through all the tokens. No other task may have it.
    #[inline(always)]
    fn advance<S: Floats, const SIZE: usize>(
        &self,
        simd: S,
        sequence: usize,
        head: usize,
        first_row: usize,
        output: Shared<f32>,
    ) {
        let Self { tokens, heads, .. } = *self;
        let inputs = &self.sequences[sequence];
        let count = self.sequences.len();
        let snapshot = |index: usize| {
            let start =
                (count * tokens * heads + ((index * count + sequence) * heads + head) * SIZE + first_row)
                    * SIZE;
            // SAFETY: the strip is this task's.
            unsafe { output.part(start, STRIP * SIZE) }
        };
        let state = snapshot(0);
        state.copy_from_slice(&inputs.states[(head * SIZE + first_row) * SIZE..][..STRIP * SIZE]);
        let key_head = head % self.key_heads;
        let scale = (SIZE as f32).sqrt().recip();
        for index in 0..tokens {
            let token = Token {
                query: inputs.queries.at::<SIZE>(index, key_head),
                key: inputs.keys.at::<SIZE>(index, key_head),
                decay: inputs.gates[index * heads + head].exp(),
                beta: inputs.betas[index * heads + head],
            };
            let values = &inputs.values.at::<SIZE>(index, head)[first_row..][..STRIP];
            // A head's tokens lie too far apart for the hardware to fetch them.
            let fetch = |grid: Grid<f32>, head: usize, column: usize| {
                grid.data.as_ptr().wrapping_add(grid.offset(index + AHEAD, head) + column).cast()
            };
            simd.prefetch(fetch(inputs.values, head, first_row));
            for column in (0..SIZE).step_by(STRIP) {
                simd.prefetch(fetch(inputs.queries, key_head, column));
                simd.prefetch(fetch(inputs.keys, key_head, column));
            }
            // SAFETY: so are its rows of each result.
            let results = unsafe {
                output.part(((sequence * tokens + index) * heads + head) * SIZE + first_row, STRIP)
            };
            simd.prefetch(results.as_ptr().wrapping_add(AHEAD * heads * SIZE).cast());

            // Each pass goes over the whole strip, so that no row waits for its own sum.
            let fours = state.as_chunks_mut::<SIZE>().0.as_chunks_mut::<4>().0;
            let mut deltas = [0.0; STRIP];
            for (rows, deltas) in fours.iter().zip(deltas.as_chunks_mut().0) {
                *deltas = token.recall(simd, rows);
            }
            for (delta, value) in deltas.iter_mut().zip(values) {
                *delta = (value - token.decay * *delta) * token.beta;
            }
            let places = deltas.as_chunks().0.iter().zip(results.as_chunks_mut().0);
            for (rows, (&deltas, results)) in fours.iter_mut().zip(places) {
                let [a, b, c, d] = token.correct(simd, rows, deltas);
                *results = [a * scale, b * scale, c * scale, d * scale];
            }

            let age = tokens - 1 - index;
            if (1..self.snapshots).contains(&age) {
                snapshot(age).copy_from_slice(state);
            }
        }
    }
}

/// What one head has of a token.
struct Token<'a, const SIZE: usize> {
    query: &'a [f32; SIZE],
    key: &'a [f32; SIZE],
    decay: f32,
    beta: f32,
}

impl<const SIZE: usize> Token<'_, SIZE> {
    /// The products of four rows with the key.
    #[inline(always)]
    fn recall<S: Floats>(&self, simd: S, rows: &[[f32; SIZE]; 4]) -> [f32; 4] {
        let mut sums = [simd.splat(0.0); 4];
        for column in (0..SIZE / S::LANES).map(|index| index * S::LANES) {
            let key = simd.load(&self.key[column..]);
            for (sum, row) in sums.iter_mut().zip(rows) {
                *sum = simd.fma(simd.load(&row[column..]), key, *sum);
            }
        }
        simd.sums(sums)
    }

    /// Has four rows decay, and adds a multiple of the key to each. Gives their products with the query.
    #[inline(always)]
    fn correct<S: Floats>(&self, simd: S, rows: &mut [[f32; SIZE]; 4], deltas: [f32; 4]) -> [f32; 4] {
        let mut sums = [simd.splat(0.0); 4];
        for column in (0..SIZE / S::LANES).map(|index| index * S::LANES) {
            let key = simd.load(&self.key[column..]);
            let query = simd.load(&self.query[column..]);
            for index in 0..4 {
                let cells = &mut rows[index][column..];
                let decayed = simd.mul(simd.load(cells), simd.splat(self.decay));
                let corrected = simd.fma(key, simd.splat(deltas[index]), decayed);
                simd.store(cells, corrected);
                sums[index] = simd.fma(corrected, query, sums[index]);
            }
        }
        simd.sums(sums)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        executor,
        sample::{RecurrentSample, RecurrentShape},
    };

    const SHAPE: RecurrentShape =
        RecurrentShape { sequences: 1, tokens: 7, heads: 4, key_heads: 2, head_size: 64, snapshots: 1 };

    /// The results of some of the sample's tokens, and the states after them.
    fn run(
        isa: Isa,
        sample: &RecurrentSample,
        first: usize,
        tokens: usize,
        states: &[f32],
        threads: usize,
    ) -> (Vec<f32>, Vec<f32>) {
        let RecurrentShape { heads, key_heads, head_size, .. } = SHAPE;
        let grid = |data, heads: usize| Grid {
            data: <[f32]>::split_at(data, first * heads * head_size).1,
            row_stride: heads * head_size,
            head_stride: head_size,
        };
        let sequences = &[DeltaInputs {
            queries: grid(&sample.queries, key_heads),
            keys: grid(&sample.keys, key_heads),
            values: grid(&sample.values, heads),
            gates: &sample.gates[first * heads..],
            betas: &sample.betas[first * heads..],
            states,
        }];
        let length = tokens * heads * head_size;
        let mut results = executor::compute(threads, length + states.len(), |executor, output| {
            DeltaNet { sequences, tokens, heads, key_heads, head_size, snapshots: 1 }
                .compute(isa, executor, output)
        });
        let states = results.split_off(length);
        (results, states)
    }

    #[test]
    fn it_follows_the_delta_rule() {
        let sample = RecurrentSample::new(SHAPE, 0);
        let size = SHAPE.head_size;
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
        let mut states = sample.states.clone();
        let mut expected = Vec::new();
        for token in 0..SHAPE.tokens {
            for (index, row) in states.chunks_mut(size).enumerate() {
                let head = token * SHAPE.heads + index / size;
                let key_head = token * SHAPE.key_heads + index / size % SHAPE.key_heads;
                let [query, key] = [&sample.queries, &sample.keys].map(|all| &all[key_head * size..][..size]);
                row.iter_mut().for_each(|cell| *cell *= sample.gates[head].exp());
                let delta = (sample.values[expected.len()] - dot(row, key)) * sample.betas[head];
                row.iter_mut().zip(key).for_each(|(cell, key)| *cell += delta * key);
                expected.push(dot(row, query) / (size as f32).sqrt());
            }
        }
        expected.extend(states);
        for isa in Isa::available() {
            let (results, states) = run(isa, &sample, 0, SHAPE.tokens, &sample.states, 2);
            assert!(
                results.iter().chain(&states).zip(&expected).all(|(a, b)| (a - b).abs() < 1e-5),
                "{isa:?}"
            );
        }
    }

    #[test]
    fn neither_the_batch_nor_the_threads_change_a_bit() {
        let sample = RecurrentSample::new(SHAPE, 1);
        for isa in Isa::available() {
            let (first, middle) = run(isa, &sample, 0, 1, &sample.states, 1);
            let (rest, last) = run(isa, &sample, 1, SHAPE.tokens - 1, &middle, 2);
            assert_eq!(([first, rest].concat(), last), run(isa, &sample, 0, SHAPE.tokens, &sample.states, 3));
        }
    }
}
