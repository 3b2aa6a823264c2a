//! What the rest of the server can ask of the driver.

use tokio::sync::{mpsc, oneshot};

use super::{EngineStatus, Registration, Tracked};
use crate::{
    pool::{PoolError, engine_process::News},
    protocol::JobId,
    scheduler::{EngineId, Route},
};

pub(super) enum Input {
    Register(Box<Registration>, oneshot::Sender<EngineId>),
    Submit(JobId, Box<Tracked>, oneshot::Sender<Result<(), PoolError>>),
    Hold(JobId, oneshot::Sender<Result<(), PoolError>>),
    Cancel(JobId),
    Unmeasured(Vec<Route>, oneshot::Sender<Option<EngineId>>),
    List(oneshot::Sender<Vec<EngineStatus>>),
    Close,
    Flush(oneshot::Sender<()>),
    News(EngineId, News),
}

/// The driver, and with it every engine, ends when the last handle is dropped.
#[derive(Clone)]
pub(in crate::pool) struct Handle(pub(super) mpsc::UnboundedSender<Input>);

impl Handle {
    pub(in crate::pool) async fn register(&self, registration: Registration) -> EngineId {
        self.ask(|reply| Input::Register(registration.into(), reply)).await
    }

    pub(in crate::pool) async fn submit(&self, id: JobId, job: Tracked) -> Result<(), PoolError> {
        self.ask(|reply| Input::Submit(id, job.into(), reply)).await
    }

    /// Returns once it is granted. [`Self::cancel`] ends it, or the wait.
    pub(in crate::pool) async fn hold(&self, id: JobId) -> Result<(), PoolError> {
        self.ask(|reply| Input::Hold(id, reply)).await
    }

    /// Does nothing to a job that has ended.
    pub(in crate::pool) fn cancel(&self, id: JobId) {
        _ = self.0.send(Input::Cancel(id));
    }

    /// An engine of these routes that has yet to be calibrated, and has not failed.
    pub(in crate::pool) async fn unmeasured(&self, routes: &[Route]) -> Option<EngineId> {
        self.ask(|reply| Input::Unmeasured(routes.into(), reply)).await
    }

    pub(in crate::pool) async fn engines(&self) -> Vec<EngineStatus> {
        self.ask(Input::List).await
    }

    pub(in crate::pool) fn close(&self) {
        _ = self.0.send(Input::Close);
    }

    pub(in crate::pool) async fn flush(&self) {
        self.ask(Input::Flush).await;
    }

    /// Returns if the driver has ended while it has handles, which only a panic makes it do.
    pub(in crate::pool) async fn lost(&self) {
        self.0.closed().await;
    }

    /// Sends news of an engine that does not exist.
    #[cfg(test)]
    pub(in crate::pool) fn break_down(&self) {
        _ = self.0.send(Input::News(EngineId::MAX, News::Spawned { pid: None }));
    }

    async fn ask<T>(&self, input: impl FnOnce(oneshot::Sender<T>) -> Input) -> T {
        let (reply, answer) = oneshot::channel();
        _ = self.0.send(input(reply));
        answer.await.expect("the driver lives as long as its handles")
    }
}
