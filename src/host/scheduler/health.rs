//! When an engine counts as hung, and how long one that keeps dying is left before it starts again.

use std::time::{Duration, Instant};

/// After the second death in a row. Each further one doubles it.
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);

#[derive(Debug, Default)]
pub(super) struct Health {
    /// Since it last finished a job.
    deaths: u32,
    rests_until: Option<Instant>,
    /// Since when it has owed a report. It still does if its clients give up meanwhile.
    silent_since: Option<Instant>,
    /// It has hung, and is being ended.
    is_given_up: bool,
}

impl Health {
    pub(super) fn handle_report(&mut self) {
        self.silent_since = None;
    }

    pub(super) fn handle_finished(&mut self) {
        self.deaths = 0;
    }

    pub(super) fn handle_exit(&mut self, was_asked: bool, now: Instant) {
        (self.silent_since, self.is_given_up) = (None, false);
        if !was_asked {
            let backoff = self
                .deaths
                .checked_sub(1)
                .map(|more| FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(more)));
            self.rests_until = backoff.map(|backoff| now + backoff.min(LONGEST_BACKOFF));
            self.deaths += 1;
        }
    }

    /// Lets time pass. Tells, once, that the engine has hung.
    pub(super) fn poll(&mut self, has_jobs: bool, limit: Option<Duration>, now: Instant) -> bool {
        self.rests_until.take_if(|until| *until <= now);
        self.silent_since = self.silent_since.or(has_jobs.then_some(now));
        let has_hung = self.hangs_at(limit).is_some_and(|deadline| deadline <= now);
        self.is_given_up |= has_hung;
        has_hung
    }

    pub(super) fn rests(&self) -> bool {
        self.rests_until.is_some()
    }

    pub(super) fn next_deadline(&self, limit: Option<Duration>) -> Option<Instant> {
        self.rests_until.or(self.hangs_at(limit))
    }

    fn hangs_at(&self, limit: Option<Duration>) -> Option<Instant> {
        self.silent_since.filter(|_| !self.is_given_up)?.checked_add(limit?)
    }
}
