//! How long this engine's steps take, from the last few of them.

use std::time::Duration;

use crate::shared::{device::Costs, job::LONGEST_DRAFT};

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
    resizing: Resizing,
}

/// What a change in the size of the steps costs. On a GPU that is several steps: llama.cpp makes a new
/// graph for the first, and the driver records the second.
#[derive(Debug, Default)]
struct Resizing {
    tokens: usize,
    /// The seconds of the first steps of that size.
    times: Vec<f64>,
    /// What the last few changes cost, in steps.
    costs: [f64; 5],
}

impl Resizing {
    fn observe(&mut self, tokens: usize, seconds: f64) {
        if std::mem::replace(&mut self.tokens, tokens) != tokens {
            self.times.clear();
        }
        if self.times.len() < 3 && tokens <= LONGEST_DRAFT + 1 && seconds > 0.0 {
            self.times.push(seconds);
            if let [first, second, settled] = self.times[..] {
                self.costs.rotate_right(1);
                self.costs[0] = ((first + second) / settled - 2.0).max(0.0);
            }
        }
    }

    fn median(&self) -> f64 {
        let mut costs = self.costs;
        costs.sort_by(f64::total_cmp);
        costs[costs.len() / 2]
    }
}

impl Pace {
    /// Takes in the time of a step. The `drafted` tokens are among the step's `tokens`.
    pub(super) fn observe(&mut self, tokens: usize, drafted: usize, time: Duration) {
        self.resizing.observe(tokens, time.as_secs_f64());
        if let Some(costs) = self.for_drafts().filter(|_| drafted > 0) {
            let count = drafted as f64;
            let entering = self.resizing.median() / 2.0 * costs.step;
            let took = ((time.as_secs_f64() - costs.of_step(tokens - drafted) - entering) / count)
                .clamp(0.0, costs.step);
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

    /// What it costs to draft at all, in steps: the step with the draft has a new size, and so do those after it.
    pub(super) fn interruption(&self) -> f64 {
        1.5 * self.resizing.median()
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
    fn drafts_are_charged_for_the_slow_steps_after_a_change_of_size_but_not_for_one_stall() {
        let mut pace = Pace::default();
        let mut after = |changes, times: [u64; 4]| {
            for _ in 0..changes {
                pace.observe(3, 2, Duration::from_millis(30));
                times.iter().for_each(|&time| pace.observe(1, 0, Duration::from_millis(time)));
            }
            (10.0 * pace.interruption()).round() / 10.0
        };
        assert_eq!(
            [after(3, [10; 4]), after(1, [900, 10, 10, 10]), after(3, [20, 20, 10, 10])],
            [0.0, 0.0, 3.0]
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
