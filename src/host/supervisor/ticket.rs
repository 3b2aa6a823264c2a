//! The client's end of a queued job.

use std::task::{Context, Poll, ready};

use tokio::sync::mpsc;

use super::{
    message::CancelOnDrop,
    progress::{Outcome, Placement, Progress, Update},
};
use crate::{
    host::error::Error,
    shared::job::{JobId, Output},
};

/// Dropping it cancels the job, wherever it is.
pub(crate) struct Ticket {
    pub id: JobId,
    _guard: CancelOnDrop,
    /// It is unbounded, so that a slow reader never holds up the batch. The token limit bounds it.
    updates: mpsc::UnboundedReceiver<Update>,
    placement: Option<Placement>,
}

impl Ticket {
    pub(super) fn new(guard: CancelOnDrop, updates: mpsc::UnboundedReceiver<Update>) -> Self {
        Self { id: guard.id, _guard: guard, updates, placement: None }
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

    /// Waits for the end, and gives the job's outputs but not its text.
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
