//! How an engine's draft model has done. Its guesses take time, so a poor one is switched off.

use std::collections::VecDeque;

use super::{
    lengths::{self, Offer},
    rate::Rate,
};
use crate::shared::device::Costs;

/// It is judged after so many drafts, and its cost is the median of as many.
const TRIAL: usize = 8;
const BELIEF: f32 = 0.7;
/// The tokens that the engine generates before it is tried again. Each failure in a row doubles them.
const FIRST_REST: usize = 512;
const LONGEST_REST: usize = 1 << 14;
/// After so many drafts, a failure is no longer in a row with the last.
const PROVEN: usize = 100;

#[derive(Debug, Default)]
pub(super) struct DraftModelRecord {
    rate: Rate,
    /// What the last drafts cost, in seconds a token.
    costs: VecDeque<f64>,
    drafts: usize,
    last_rest: usize,
    rest_left: usize,
}

impl DraftModelRecord {
    pub(super) fn is_resting(&self) -> bool {
        self.rest_left > 0
    }

    pub(super) fn offer(&self, shortest: usize, most: usize) -> Offer {
        if self.drafts < TRIAL {
            return Offer { chances: vec![BELIEF; most], cost: 0.0, shortest };
        }
        let mut costs = Vec::from(self.costs.clone());
        costs.sort_by(f64::total_cmp);
        Offer { chances: vec![self.rate.chance(BELIEF); most], cost: costs[TRIAL / 2], shortest }
    }

    pub(super) fn observe_draft(&mut self, cost: f64) {
        self.costs.push_front(cost);
        self.costs.truncate(TRIAL);
        self.drafts += 1;
    }

    /// For each token that is generated: whether the draft model had it right, if it had a say.
    pub(super) fn observe_token(&mut self, is_hit: Option<bool>) {
        self.rest_left = self.rest_left.saturating_sub(1);
        if let Some(is_hit) = is_hit {
            self.rate.observe(is_hit);
        }
    }

    /// Sends it to rest if it would not pay even for a lone stream, and tells whether it did.
    pub(super) fn dismiss(&mut self, costs: Costs) -> bool {
        let fails = self.drafts >= TRIAL && lengths::choose(&[self.offer(0, 1)], costs, 0.0, 1) == [0];
        if fails {
            let rest =
                if self.drafts < PROVEN { 2 * self.last_rest } else { 0 }.clamp(FIRST_REST, LONGEST_REST);
            *self = Self { last_rest: rest, rest_left: rest, ..Self::default() };
        }
        fails
    }
}
