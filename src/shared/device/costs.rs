//! How long an engine takes to do things.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// In seconds. Part of a stored format: see docs/reference/file-formats.md.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Costs {
    pub load: f64,
    /// A step of one token: the inverse of the decode rate.
    pub step: f64,
    /// Each further token in a step: about the inverse of the prefill rate.
    pub token: f64,
    /// Saving or restoring a sequence, however short.
    pub move_base: f64,
    /// Saving or restoring each token of a sequence.
    pub move_token: f64,
}

/// One step that stalls, as when a laptop sleeps, says little of the next.
const LARGEST_SURPRISE: f64 = 4.0;

impl Costs {
    pub(crate) fn of_step(&self, tokens: usize) -> f64 {
        self.step + self.token * tokens.saturating_sub(1) as f64
    }

    /// Moves each cost toward what a step took, by its share in that step. `weight` gives how far,
    /// from 0 to 1, for a step of so many seconds.
    pub(crate) fn follow(self, tokens: usize, time: Duration, weight: impl Fn(f64) -> f64) -> Self {
        let predicted = self.of_step(tokens);
        let surprise = (time.as_secs_f64() / predicted).clamp(LARGEST_SURPRISE.recip(), LARGEST_SURPRISE);
        let weight = weight(predicted * surprise);
        let share = self.step / predicted;
        Self {
            step: self.step * surprise.powf(weight * share),
            token: self.token * surprise.powf(weight * (1.0 - share)),
            ..self
        }
    }

    pub(crate) fn of_move(&self, tokens: usize) -> f64 {
        self.move_base + self.move_token * tokens as f64
    }
}
