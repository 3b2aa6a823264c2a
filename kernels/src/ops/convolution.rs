//! The short convolution over time that comes before a recurrent layer.
//!
//! ggml keeps a channel's window together, and elsewhere a token's channels. Both operations here turn one
//! layout into the other, so they take a strip of channels at a time.

use crate::executor::{Shared, Team};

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
    ///
    /// # Safety
    ///
    /// The whole team makes this call, each member once.
    pub unsafe fn windows(self, earlier: &[f32], inputs: &[f32], output: Shared<f32>, team: &Team) {
        let width = TAPS - 1 + self.tokens;
        for first in self.share(team) {
            // SAFETY: the strip is this member's.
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
        }
    }

    /// Gives a result for each sequence, token and channel.
    ///
    /// # Safety
    ///
    /// The whole team makes this call, each member once.
    pub unsafe fn convolve(self, windows: &[f32], weights: &[f32], output: Shared<f32>, team: &Team) {
        let width = TAPS - 1 + self.tokens;
        let mut runs = [[0.0; RUN]; STRIP];
        for first in self.share(team) {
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
                    // SAFETY: the strip is this member's.
                    let results = unsafe { output.part(self.place(first, start + token), STRIP) };
                    for (result, run) in results.iter_mut().zip(&runs) {
                        *result = run[token];
                    }
                }
            }
        }
    }

    /// The first channel of each of the member's strips, counted through all sequences.
    fn share(self, team: &Team) -> impl Iterator<Item = usize> {
        team.share(self.sequences * self.channels / STRIP).map(|strip| strip * STRIP)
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
