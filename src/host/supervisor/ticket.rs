//! The client's end of a queued job.

use std::{
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::{
    driver::{Supervisor, Tracked},
    timeline::Timeline,
};
use crate::{
    host::{error::Error, scheduler::Route},
    shared::{
        device::Lane,
        job::{Completion, Job, JobId, Output, Part},
    },
};

/// A job, and the ways in which it may run.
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
}

#[derive(Debug)]
pub(crate) enum Progress {
    Part(Part),
    Output(Output),
    Finished(Outcome),
}

/// What a finished job came to, and how long it took.
#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    /// What its engine did.
    pub completion: Completion,
    /// From queueing to the start of prefill, any load included.
    pub queue_time: Duration,
    /// From the request's arrival to the first token.
    pub time_to_first_token: Duration,
    /// For a split job, the part of its prefill that saving and restoring its sequence took.
    pub move_time: Option<Duration>,
}

/// Where a job runs. That is settled by its first token.
#[derive(Debug, Clone)]
pub(crate) struct Placement {
    pub model: String,
    /// Such as `gpu`, or `gpu+cpu` for a split.
    pub device: String,
    pub route: Route,
    /// Of a split, the first that is not the CPU.
    pub lane: Lane,
    /// What is done otherwise than was asked.
    pub warnings: Vec<String>,
}

pub(super) enum Update {
    Placed(Placement),
    Progress(Result<Progress, Error>),
}

/// Dropping it cancels the job, wherever it is.
pub(crate) struct Ticket {
    pub id: JobId,
    driver: Supervisor,
    /// Unbounded, so that a slow reader never holds up the batch. The token limit bounds it.
    updates: mpsc::UnboundedReceiver<Update>,
    placement: Option<Placement>,
}

impl Ticket {
    pub(super) async fn submit(
        driver: &Supervisor,
        id: JobId,
        submission: Submission,
    ) -> Result<Self, Error> {
        let Submission { job, routes, warnings, is_streamed, arrived, beside } = submission;
        let (client, updates) = mpsc::unbounded_channel();
        // Made first, so that a client that leaves during the wait below still cancels.
        let ticket = Self { id, driver: driver.clone(), updates, placement: None };
        let timeline = Timeline::new(client, arrived, !is_streamed);
        driver.track(id, Tracked::new(job, routes, warnings, timeline, beside)).await?;
        Ok(ticket)
    }

    /// Must not be called again after `Finished` or an error.
    pub(crate) fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Progress, Error>> {
        loop {
            match ready!(self.updates.poll_recv(context))
                .expect("the driver ends every job that is not cancelled")
            {
                Update::Placed(placement) => self.placement = Some(placement),
                Update::Progress(progress) => return Poll::Ready(progress),
            }
        }
    }

    /// Must not be called again after `Finished` or an error.
    pub(crate) async fn next(&mut self) -> Result<Progress, Error> {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// Must not be called before the job has given something.
    pub(crate) fn placement(&self) -> &Placement {
        self.placement.as_ref().expect("a job is placed before anything else happens to it")
    }

    /// Waits for the end, and gives the job's readouts but not its text.
    pub(crate) async fn finish(&mut self) -> Result<(Vec<Output>, Outcome), Error> {
        let mut outputs = Vec::new();
        loop {
            match self.next().await? {
                Progress::Part(_) => {}
                Progress::Output(output) => outputs.push(output),
                Progress::Finished(outcome) => return Ok((outputs, outcome)),
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.driver.cancel(self.id);
    }
}
