//! All that is known of one engine's failures: whether it has hung, when it may start again, and
//! whether jobs that have a choice keep away from it.

use std::time::{Duration, Instant};

use crate::host::patience::PARTS;

/// The wait before a restart, after the second failure in a row. Each further one doubles it.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
/// How long an engine is passed over after a failure. Each further one in a row doubles it.
const FIRST_PASS_OVER: Duration = Duration::from_secs(30);
const LONGEST_PASS_OVER: Duration = Duration::from_secs(3600);

#[derive(Debug, Default)]
pub(super) struct Health {
    /// Its failures since it last finished a job.
    failures: u32,
    /// Why it last failed.
    cause: String,
    /// Whether its last process ended without being asked to.
    has_failed: bool,
    /// Its last load failed.
    cannot_load: bool,
    /// Since it was loaded, it has failed to save or to restore a sequence.
    cannot_move: bool,
    backs_off_until: Option<Instant>,
    passed_over_until: Option<Instant>,
    /// While it owes a report: how many [parts](crate::host::patience) of its time limit have passed, and
    /// when the next began. It still owes one if its clients give up meanwhile.
    silence: Option<(u32, Instant)>,
    /// It has hung, and is being ended.
    is_given_up: bool,
}

impl Health {
    pub(super) fn handle_loaded(&mut self) {
        // A load clears an engine that could not load, but proves nothing of one that died at work.
        if self.cannot_load {
            self.passed_over_until = None;
        }
        self.cannot_load = false;
        self.cannot_move = false;
    }

    /// Any report shows that the engine has not hung.
    pub(super) fn handle_report(&mut self) {
        self.silence = None;
    }

    pub(super) fn handle_finished(&mut self) {
        self.failures = 0;
    }

    pub(super) fn handle_not_moved(&mut self) {
        self.cannot_move = true;
    }

    /// Its process has ended, in a way that does not count against it.
    pub(super) fn handle_exit(&mut self) {
        self.silence = None;
        self.is_given_up = false;
        self.has_failed = false;
    }

    pub(super) fn handle_failure(&mut self, cause: &str, was_loading: bool, now: Instant) {
        let doubled = |first: Duration, times| first.saturating_mul(2_u32.saturating_pow(times));
        self.handle_exit();
        self.has_failed = true;
        self.cause = cause.into();
        self.cannot_load = was_loading;
        self.backs_off_until = self
            .failures
            .checked_sub(1)
            .map(|times| now + doubled(FIRST_BACKOFF, times).min(LONGEST_BACKOFF));
        self.passed_over_until = Some(now + doubled(FIRST_PASS_OVER, self.failures).min(LONGEST_PASS_OVER));
        self.failures += 1;
    }

    /// Lets time pass. Tells, once, that the engine has hung.
    pub(super) fn poll(&mut self, has_jobs: bool, limit: Option<Duration>, now: Instant) -> bool {
        self.backs_off_until.take_if(|until| *until <= now);
        self.silence = self.silence.or(has_jobs.then_some((0, now)));
        let has_part_passed = self.end_of_part(limit).is_some_and(|end| end <= now);
        if has_part_passed {
            self.silence = self.silence.map(|(parts, _)| (parts + 1, now));
        }
        let has_hung = has_part_passed && self.silence.is_some_and(|(parts, _)| parts == PARTS);
        self.is_given_up |= has_hung;
        has_hung
    }

    pub(super) fn next_deadline(&self, limit: Option<Duration>) -> Option<Instant> {
        self.backs_off_until.or(self.end_of_part(limit))
    }

    pub(super) fn cause(&self) -> &str {
        &self.cause
    }

    pub(super) fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub(super) fn can_move(&self) -> bool {
        !self.cannot_move
    }

    /// Whether it must wait before it starts again.
    pub(super) fn backs_off(&self) -> bool {
        self.backs_off_until.is_some()
    }

    /// Whether jobs that have a choice keep away from it.
    pub(super) fn is_passed_over(&self, now: Instant) -> bool {
        self.cannot_load || self.has_failed_lately(now)
    }

    /// Whether to try loading it again. No job should wait for that: it may hang as it did before.
    pub(super) fn is_due_for_a_reload(&self, now: Instant) -> bool {
        self.cannot_load && !self.has_failed_lately(now)
    }

    fn has_failed_lately(&self, now: Instant) -> bool {
        self.passed_over_until.is_some_and(|until| now < until)
    }

    fn end_of_part(&self, limit: Option<Duration>) -> Option<Instant> {
        let (_, began) = self.silence.filter(|_| !self.is_given_up)?;
        began.checked_add(limit? / PARTS)
    }
}
