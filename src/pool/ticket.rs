//! The client's end of a queued job.

use std::{
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::{
    Plan, PoolError,
    driver::{Handle, Tracked},
    timeline::Timeline,
};
use crate::{
    protocol::{Completion, Job, JobId, Lane, Part, Readout},
    scheduler::Route,
};

#[derive(Debug)]
pub(crate) enum Progress {
    Part(Part),
    Readout(Readout),
    Finished(Outcome),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Outcome {
    pub completion: Completion,
    /// From queueing to the start of prefill, any load included.
    pub queue_time: Duration,
    /// From the request's arrival.
    pub time_to_first_token: Duration,
    /// Of a split job: saving and restoring its sequence, which is part of its prefill.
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
    Progress(Result<Progress, PoolError>),
}

/// Dropping it cancels the job, wherever it is.
pub(crate) struct Ticket {
    pub(super) id: JobId,
    driver: Handle,
    /// Unbounded, so that a slow reader never holds up the batch. The token limit bounds it.
    updates: mpsc::UnboundedReceiver<Update>,
    placement: Option<Placement>,
}

impl Ticket {
    pub(super) async fn submit(
        driver: &Handle,
        id: JobId,
        plan: &Plan,
        job: Job,
        arrived: Instant,
        beside: Option<JobId>,
    ) -> Result<Self, PoolError> {
        let (client, updates) = mpsc::unbounded_channel();
        // Made first, so that a client that leaves during the wait below still cancels.
        let ticket = Self { id, driver: driver.clone(), updates, placement: None };
        let timeline = Timeline::new(client, arrived, plan.is_held_back);
        driver
            .submit(id, Tracked::new(job, plan.routes.clone(), plan.warnings.clone(), timeline, beside))
            .await?;
        Ok(ticket)
    }

    /// Must not be called again after `Finished` or an error.
    pub(crate) fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Progress, PoolError>> {
        loop {
            match ready!(self.updates.poll_recv(context))
                .expect("the driver ends every job that is not cancelled")
            {
                Update::Placed(placement) => self.placement = Some(placement),
                Update::Progress(progress) => return Poll::Ready(progress),
            }
        }
    }

    /// The same.
    pub(crate) async fn next(&mut self) -> Result<Progress, PoolError> {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// Must not be called before the job has given something.
    pub(crate) fn placement(&self) -> &Placement {
        self.placement.as_ref().expect("a job is placed before anything else happens to it")
    }

    /// Waits for the end, and gives the job's readouts but not its text.
    pub(crate) async fn finish(&mut self) -> Result<(Vec<Readout>, Outcome), PoolError> {
        let mut readouts = Vec::new();
        loop {
            match self.next().await? {
                Progress::Part(_) => {}
                Progress::Readout(readout) => readouts.push(readout),
                Progress::Finished(outcome) => return Ok((readouts, outcome)),
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.driver.cancel(self.id);
    }
}
