//! A job as it is submitted, and all that the scheduler keeps of it until it ends.

use std::time::Instant;

use super::{
    effect::Phase,
    engine::{EngineId, Route},
    placer::Work,
};
use crate::shared::job::{Event, Job, JobId, Purpose};

/// A job that kills every engine before it has started would otherwise go round for ever.
pub(super) const MOST_SENDINGS: usize = 4;

/// A job, and the ways in which it may run.
#[derive(Debug)]
pub(crate) struct Submission {
    pub job: Job,
    /// Never empty.
    pub routes: Vec<Route>,
    /// What is done otherwise than was asked.
    pub warnings: Vec<String>,
    /// Whether its client sees the reply as it grows. Any other job can be run again at any point.
    pub is_streamed: bool,
    /// When its request came in.
    pub arrived: Instant,
    /// The job whose route it is to take, because the two have one prompt.
    pub beside: Option<JobId>,
    /// The first job of its request, if that is another.
    pub follows: Option<JobId>,
}

/// A job that was accepted and has not ended.
#[derive(Debug)]
pub(super) struct ActiveJob {
    /// It is kept, to be sent again if its engine dies before its client has seen anything.
    pub job: Job,
    /// The routes that it may still take.
    pub routes: Vec<Route>,
    pub warnings: Vec<String>,
    /// The route that it was last placed on.
    pub route: Route,
    /// What is left to do of it, and where.
    pub work: Work,
    /// Whether it may yet be run again on a route that has failed it.
    pub may_retry: bool,
    /// Whether it may yet wait for another load, if an engine dies as it loads.
    pub may_reload: bool,
    /// Whether it may be what has killed an engine. If so, it runs alone.
    pub is_suspect: bool,
    /// The first job of its request, if that is another.
    pub follows: Option<JobId>,
    /// Whether its client may have seen some of it. If so, it cannot begin again.
    pub has_output: bool,
    /// How often an engine has been given it.
    pub sendings: usize,
    is_streamed: bool,
}

impl ActiveJob {
    pub(super) fn new(submission: Submission, work: Work) -> Self {
        let Submission { job, routes, warnings, is_streamed, follows, .. } = submission;
        let may_retry = job.purpose() == Purpose::Answer;
        Self {
            job,
            routes,
            warnings,
            route: work.route,
            work,
            may_retry,
            may_reload: may_retry,
            is_suspect: false,
            follows,
            has_output: false,
            sendings: 0,
            is_streamed,
        }
    }

    /// The engine that has it, or that it waits for.
    pub(super) fn engine(&self) -> EngineId {
        self.work.route.prefill
    }

    pub(super) fn phase(&self) -> Phase {
        if !self.route.is_split() {
            Phase::Whole
        } else if self.engine() == self.route.prefill {
            Phase::Prefill
        } else {
            Phase::Decode
        }
    }

    pub(super) fn may_use(&self, engine: EngineId) -> bool {
        self.routes.iter().any(|route| route.uses(engine))
    }

    pub(super) fn routes_where(&self, works: impl Fn(Route) -> bool) -> Vec<Route> {
        self.routes.iter().copied().filter(|&route| works(route)).collect()
    }

    /// Notes how far the job has come.
    pub(super) fn observe(&mut self, event: &Event) {
        match event {
            Event::Saved { .. } => self.work.handle_saved(),
            Event::Token(text) => {
                self.work.handle_token();
                self.has_output |= self.is_streamed && !text.is_empty();
            }
            Event::Part(_) | Event::Output(_) => self.has_output |= self.is_streamed,
            _ => {}
        }
    }
}
