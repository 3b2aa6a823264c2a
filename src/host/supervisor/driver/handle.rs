//! What the rest of the server can ask of the driver.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use tokio::sync::{mpsc, oneshot};

use super::{EngineStatus, Registration, Tracked};
use crate::{
    host::{
        error::Error,
        scheduler::{EngineId, Route},
        supervisor::{
            engine_process::News,
            ticket::{Submission, Ticket},
        },
    },
    shared::job::JobId,
};

pub(super) enum Input {
    Register(Box<Registration>, oneshot::Sender<EngineId>),
    Submit(JobId, Box<Tracked>, oneshot::Sender<Result<(), Error>>),
    Lease(JobId, oneshot::Sender<Result<(), Error>>),
    Cancel(JobId),
    Unmeasured(Vec<Route>, oneshot::Sender<Option<EngineId>>),
    List(oneshot::Sender<Vec<EngineStatus>>),
    Close,
    Flush(oneshot::Sender<()>),
    News(EngineId, News),
}

/// The driver, and with it every engine, ends when the last handle is dropped.
#[derive(Clone)]
pub(crate) struct Supervisor(pub(super) mpsc::UnboundedSender<Input>, pub(super) Arc<AtomicU64>);

/// No job but a benchmark's runs, and no other engine loads, until this is dropped.
pub(crate) struct Lease {
    supervisor: Supervisor,
    id: JobId,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.supervisor.cancel(self.id);
    }
}

impl Supervisor {
    pub(crate) async fn register(&self, registration: Registration) -> EngineId {
        self.ask(|reply| Input::Register(registration.into(), reply)).await
    }

    /// Queues a job. Dropping the ticket cancels it.
    pub(crate) async fn submit(&self, submission: Submission) -> Result<Ticket, Error> {
        Ticket::submit(self, self.next_id(), submission).await
    }

    fn next_id(&self) -> JobId {
        JobId(self.1.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) async fn track(&self, id: JobId, job: Tracked) -> Result<(), Error> {
        self.ask(|reply| Input::Submit(id, job.into(), reply)).await
    }

    /// Waits until every earlier job has ended. Later ones wait behind the lease meanwhile.
    pub(crate) async fn lease(&self) -> Result<Lease, Error> {
        // Made first, so that a client that leaves during the wait gives up its place.
        let lease = Lease { supervisor: self.clone(), id: self.next_id() };
        self.ask(|reply| Input::Lease(lease.id, reply)).await?;
        Ok(lease)
    }

    /// Does nothing to a job that has ended.
    pub(crate) fn cancel(&self, id: JobId) {
        _ = self.0.send(Input::Cancel(id));
    }

    /// An engine of these routes that has yet to be calibrated, and has not failed.
    pub(crate) async fn unmeasured(&self, routes: &[Route]) -> Option<EngineId> {
        self.ask(|reply| Input::Unmeasured(routes.into(), reply)).await
    }

    pub(crate) async fn engines(&self) -> Vec<EngineStatus> {
        self.ask(Input::List).await
    }

    pub(crate) fn close(&self) {
        _ = self.0.send(Input::Close);
    }

    pub(crate) async fn flush(&self) {
        self.ask(Input::Flush).await;
    }

    /// Returns if the driver has ended while it has handles, which only a panic makes it do.
    pub(crate) async fn lost(&self) {
        self.0.closed().await;
    }

    /// Sends news of an engine that does not exist.
    #[cfg(test)]
    pub(crate) fn break_down(&self) {
        _ = self.0.send(Input::News(EngineId::MAX, News::Spawned { pid: None }));
    }

    async fn ask<T>(&self, input: impl FnOnce(oneshot::Sender<T>) -> Input) -> T {
        let (reply, answer) = oneshot::channel();
        _ = self.0.send(input(reply));
        answer.await.expect("the driver lives as long as its handles")
    }
}
