//! How long an engine takes to do things.

use serde::{Deserialize, Serialize};

/// In seconds. Part of a stored format: see docs/placement.md.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Costs {
    pub load: f64,
    /// A step of one token: the inverse of the decode rate.
    pub step: f64,
    /// Each further token in a step: about the inverse of the prefill rate.
    pub token: f64,
    /// Saving or restoring a sequence, however short.
    pub move_base: f64,
    /// The same, for each of its tokens.
    pub move_token: f64,
}

impl Costs {
    pub(crate) fn of_step(&self, tokens: usize) -> f64 {
        self.step + self.token * tokens.saturating_sub(1) as f64
    }

    pub(crate) fn of_move(&self, tokens: usize) -> f64 {
        self.move_base + self.move_token * tokens as f64
    }
}
