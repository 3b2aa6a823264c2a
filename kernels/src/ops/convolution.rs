//! The short convolution over time that comes before a recurrent layer.
//!
//! ggml keeps a channel's window together, and elsewhere a token's channels. Both operations here turn one
//! layout into the other, so they take a strip of channels at a time.

use crate::executor::{Executor, Shared};

const STRIP: usize = 64;
/// The tokens whose results for a strip are kept at once.
const RUN: usize = 16;
/// The tokens that one result depends on.
pub const TAPS: usize = 4;

/// The shape of a batch in which every sequence has the same number of tokens.
#[derive(Debug, Clone, Copy)]
pub struct Convolution {
    channels: usize,
    tokens: usize,
    sequences: usize,
}

impl Convolution {
    /// `None` for a shape that the kernel does not cover.
    #[inline]
    pub fn new(channels: usize, tokens: usize, sequences: usize) -> Option<Self> {
        channels.is_multiple_of(STRIP).then_some(Self { channels, tokens, sequences })
    }

    /// Makes the window of each sequence and channel: its `earlier` values, and then its tokens'.
    pub fn windows(self, earlier: &[f32], inputs: &[f32], executor: &Executor, output: &mut [f32]) {
        let output = Shared::new(output);
        let width = TAPS - 1 + self.tokens;
        self.each_strip(executor, |first| {
            // SAFETY: the strip is this task's.
            let windows = unsafe { output.part(first * width, STRIP * width) };
            for (window, earlier) in
                windows.chunks_exact_mut(width).zip(&earlier.as_chunks::<{ TAPS - 1 }>().0[first..])
            {
                window[..TAPS - 1].copy_from_slice(earlier);
            }
            for token in 0..self.tokens {
                for (channel, &input) in inputs[self.place(first, token)..][..STRIP].iter().enumerate() {
                    windows[channel * width + TAPS - 1 + token] = input;
                }
            }
        });
    }

    /// Gives a result for each sequence, token and channel.
    pub fn convolve(self, windows: &[f32], weights: &[f32], executor: &Executor, output: &mut [f32]) {
        let output = Shared::new(output);
        let width = TAPS - 1 + self.tokens;
        self.each_strip(executor, |first| {
            let mut runs = [[0.0; RUN]; STRIP];
            let windows = &windows[first * width..][..STRIP * width];
            let weights = &weights.as_chunks::<TAPS>().0[first % self.channels..][..STRIP];
            for start in (0..self.tokens).step_by(RUN) {
                let count = RUN.min(self.tokens - start);
                for ((window, weights), results) in windows.chunks_exact(width).zip(weights).zip(&mut runs) {
                    // The compiler makes vectors of a whole run.
                    match window[start..].first_chunk::<{ RUN + TAPS - 1 }>() {
                        Some(window) => slide(window, *weights, results),
                        None => slide(&window[start..], *weights, results),
                    }
                }
                for token in 0..count {
                    // SAFETY: the strip is this task's.
                    let results = unsafe { output.part(self.place(first, start + token), STRIP) };
                    for (result, run) in results.iter_mut().zip(&runs) {
                        *result = run[token];
                    }
                }
            }
        });
    }

    /// Calls `task` with the first channel of each strip, counted through all sequences.
    fn each_strip(self, executor: &Executor, task: impl Fn(usize) + Sync) {
        let strips = self.sequences * self.channels / STRIP;
        executor.run(strips, strips, |claim| claim.for_each(|strip| task(strip * STRIP)));
    }

    /// Where a token has such a channel.
    fn place(self, channel: usize, token: usize) -> usize {
        (channel / self.channels * self.tokens + token) * self.channels + channel % self.channels
    }
}

#[inline(always)]
fn slide(window: &[f32], weights: [f32; TAPS], results: &mut [f32; RUN]) {
    for (result, values) in results.iter_mut().zip(window.windows(TAPS)) {
        *result = values.iter().zip(weights).map(|(value, weight)| value * weight).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        executor,
        sample::{RecurrentSample, RecurrentShape},
    };

    #[test]
    fn each_result_is_the_weighted_sum_of_its_channels_last_four_values() {
        let (sequences, channels) = (2, 128);
        for tokens in [1, 3, 37] {
            let shape =
                RecurrentShape { sequences, tokens, heads: 2, key_heads: 1, head_size: 64, snapshots: 1 };
            let RecurrentSample { earlier, values, taps, .. } = RecurrentSample::new(shape, 0);
            let convolution = Convolution::new(channels, tokens, sequences).unwrap();
            let windows = executor::compute(3, earlier.len() + values.len(), |executor, output| {
                convolution.windows(&earlier, &values, executor, output)
            });
            let results = executor::compute(3, values.len(), |executor, output| {
                convolution.convolve(&windows, &taps, executor, output)
            });
            for (index, result) in results.into_iter().enumerate() {
                let (sequence, token, channel) =
                    (index / channels / tokens, index / channels % tokens, index % channels);
                let value = |place: usize| match place.checked_sub(TAPS - 1) {
                    Some(token) => values[(sequence * tokens + token) * channels + channel],
                    None => earlier[(sequence * channels + channel) * (TAPS - 1) + place],
                };
                let expected: f32 =
                    (0..TAPS).map(|tap| value(token + tap) * taps[channel * TAPS + tap]).sum();
                assert_eq!(result, expected);
            }
        }
    }
}
