//! What is known of one engine's speed and health, kept current by the work that it does.

use std::time::{Duration, Instant};

use crate::shared::device::Costs;

/// The seconds of work over which the present costs, and the usual ones, follow a change.
const PRESENT: f64 = 2.0;
const USUAL: f64 = 120.0;
/// A device that ran hot gets no traffic to show that it has cooled. So while it idles, its present
/// costs return to the usual ones, over this many seconds.
const COOLING: f64 = 60.0;
/// How long an engine is passed over after a failure. Each further one in a row doubles it.
const FIRST_REST: Duration = Duration::from_secs(30);
const LONGEST_REST: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(crate) struct Profile {
    usual: Option<Costs>,
    /// As of the last step.
    present: Option<(Costs, Instant)>,
    failures: u32,
    rests_until: Option<Instant>,
    /// Its last load failed.
    is_broken: bool,
}

impl Profile {
    /// The costs that are worth storing. There are none before calibration.
    pub(crate) fn usual(&self) -> Option<Costs> {
        self.usual
    }

    pub(super) fn costs(&self, now: Instant) -> Option<Costs> {
        let usual = self.usual?;
        let Some((present, then)) = self.present else { return Some(usual) };
        let heat = (-(now - then).as_secs_f64() / COOLING).exp();
        let blend = |usual: f64, present: f64| usual * (present / usual).powf(heat);
        Some(Costs {
            step: blend(usual.step, present.step),
            token: blend(usual.token, present.token),
            ..usual
        })
    }

    /// Whether jobs that have a choice keep away from it, because it has failed.
    pub(crate) fn is_passed_over(&self, now: Instant) -> bool {
        self.is_broken || self.rests(now)
    }

    /// Whether to try loading it again. No job should wait for that: it may hang as it did before.
    pub(crate) fn is_due_for_a_retry(&self, now: Instant) -> bool {
        self.is_broken && !self.rests(now)
    }

    fn rests(&self, now: Instant) -> bool {
        self.rests_until.is_some_and(|until| now < until)
    }

    pub(super) fn calibrate(&mut self, costs: Costs) {
        (self.usual, self.present) = (Some(costs), None);
    }

    pub(super) fn observe_load(&mut self, time: Duration) {
        let time = time.as_secs_f64();
        if let Some(Costs { load, .. }) = &mut self.usual {
            *load = if *load == 0.0 { time } else { load.midpoint(time) };
        }
        // To load proves nothing of an engine that died at work.
        if std::mem::take(&mut self.is_broken) {
            self.rests_until = None;
        }
    }

    pub(super) fn observe_step(&mut self, tokens: usize, time: Duration, now: Instant) {
        let began = now.checked_sub(time).unwrap_or(now);
        let Some((usual, present)) = self.usual.zip(self.costs(began)) else { return };
        let over = |period: f64| move |seconds: f64| 1.0 - (-seconds / period).exp();
        self.usual = Some(usual.follow(tokens, time, over(USUAL)));
        self.present = Some((present.follow(tokens, time, over(PRESENT)), now));
    }

    pub(super) fn observe_success(&mut self) {
        self.failures = 0;
    }

    pub(super) fn observe_failure(&mut self, was_loading: bool, now: Instant) {
        self.is_broken = was_loading;
        self.rests_until =
            Some(now + FIRST_REST.saturating_mul(2_u32.saturating_pow(self.failures)).min(LONGEST_REST));
        self.failures += 1;
    }
}
