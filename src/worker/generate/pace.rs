//! How long this engine's steps take, from the last few of them.

use std::time::Duration;

use crate::shared::device::Costs;

/// While a client waits on a step, the step is held to this many seconds, or on a slow device to
/// this many steps of one token. Shorter ones would spend most of their time reading weights.
const LONGEST_STEP_SECONDS: f64 = 0.12;
const LONGEST_STEP_RATIO: f64 = 4.0;
/// Each step moves the costs at least this far toward its own time, and a long one further.
const LEAST_WEIGHT: f64 = 0.1;
const HALF_WEIGHT_SECONDS: f64 = 0.25;
/// Until both are known, a further token is taken to cost this share of a step, as on a CPU.
const FIRST_GUESS: f64 = 0.2;
/// A draft of so many tokens moves their cost half of the way toward what they took.
const HALF_WEIGHT_DRAFT: f64 = 12.0;
/// Each step with no draft forgets this share of that cost. Otherwise one bad measurement could end
/// drafting, and nothing would correct it.
const FORGETTING: f64 = 0.02;

#[derive(Debug, Default)]
pub(super) struct Pace {
    costs: Option<Costs>,
    /// What a drafted token costs beyond a prompt's, as a share of a step. It has a row of logits too.
    surcharge: f64,
}

impl Pace {
    /// Takes in the time of a step. The `drafted` tokens are among the step's `tokens`.
    pub(super) fn observe(&mut self, tokens: usize, drafted: usize, time: Duration) {
        if let Some(costs) = self.for_drafts().filter(|_| drafted > 0) {
            let count = drafted as f64;
            let took =
                ((time.as_secs_f64() - costs.of_step(tokens - drafted)) / count).clamp(0.0, costs.step);
            let change = (took - costs.token) / costs.step * count / (count + HALF_WEIGHT_DRAFT);
            self.surcharge = (self.surcharge + change).max(0.0);
            return;
        }
        let weight = |seconds: f64| (seconds / (seconds + HALF_WEIGHT_SECONDS)).max(LEAST_WEIGHT);
        let step = time.as_secs_f64() / (1.0 + FIRST_GUESS * (tokens - 1) as f64);
        let first = (step > 0.0).then(|| Costs { step, token: FIRST_GUESS * step, ..Costs::default() });
        self.costs = self.costs.map(|costs| costs.follow(tokens, time, weight)).or(first);
        self.surcharge *= 1.0 - FORGETTING;
    }

    /// The costs, with a drafted token's in place of a prompt token's. `None` before the first step.
    pub(super) fn for_drafts(&self) -> Option<Costs> {
        // The first steps are slow, and only prompts correct what they said of a token.
        let share = |Costs { step, token, .. }| (token / step).min(FIRST_GUESS) + self.surcharge;
        self.costs.map(|costs| Costs { token: share(costs) * costs.step, ..costs })
    }

    /// The most tokens in a step that keeps streams flowing.
    pub(super) fn step_budget(&self) -> usize {
        let tokens =
            |Costs { step, token, .. }| (LONGEST_STEP_SECONDS.max(LONGEST_STEP_RATIO * step) - step) / token;
        self.costs.map_or(usize::MAX, |costs| (tokens(costs) as usize).saturating_add(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drafted_token_costs_what_drafts_took_and_neither_a_slow_start_nor_a_stall_lasts() {
        let mut pace = Pace::default();
        let mut share_after = |steps, drafted, milliseconds| {
            for _ in 0..steps {
                pace.observe(1 + drafted, drafted, Duration::from_millis(milliseconds));
            }
            pace.for_drafts().map(|costs| (10.0 * costs.token / costs.step).round() / 10.0).unwrap()
        };
        let shares = [(1, 0, 500), (99, 0, 10), (20, 4, 26), (9, 4, 900), (200, 0, 10)];
        assert_eq!(
            shares.map(|(steps, drafted, time)| share_after(steps, drafted, time)),
            [0.2, 0.2, 0.4, 1.0, 0.2]
        );
    }

    #[test]
    fn the_step_budget_is_short_on_a_cpu_long_on_a_gpu_and_never_mostly_overhead() {
        for (step, token, expected) in [(0.012, 0.003, 37.0), (0.002, 0.000_05, 2360.0), (0.2, 0.02, 31.0)] {
            let device = Costs { step, token, ..Costs::default() };
            let mut pace = Pace::default();
            for tokens in [256, 1, 1, 1].repeat(60) {
                pace.observe(tokens, 0, Duration::from_secs_f64(device.of_step(tokens)));
            }
            assert!(
                (pace.step_budget() as f64 / expected - 1.0).abs() < 0.1,
                "{} for {device:?}",
                pace.step_budget()
            );
        }
    }
}
