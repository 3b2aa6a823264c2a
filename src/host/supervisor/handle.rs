//! What the rest of the server can ask of the driver.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use tokio::sync::{mpsc, oneshot};

use super::{
    driver,
    engine_record::{EngineStatus, Registration},
    launcher::Launcher,
    message::{CancelOnDrop, Mailbox, Message},
    ticket::Ticket,
    timeline::Timeline,
};
use crate::{
    host::{
        error::Error,
        scheduler::{EngineId, Policy, Route, Submission},
        telemetry::Metrics,
    },
    shared::{device::Sensors, job::JobId},
};

/// The driver, and with it every engine, ends when the last handle, ticket and lease are dropped.
#[derive(Clone)]
pub(crate) struct Supervisor {
    mailbox: Mailbox,
    next_job: Arc<AtomicU64>,
}

impl Supervisor {
    /// Starts the driver's task. The files of split jobs go in `work_dir`.
    pub(crate) fn spawn(
        policy: Policy,
        launcher: Launcher,
        metrics: Arc<Metrics>,
        sensors: Sensors,
        work_dir: PathBuf,
    ) -> Self {
        Self {
            mailbox: driver::spawn(policy, launcher, metrics, sensors, work_dir),
            next_job: Arc::default(),
        }
    }

    /// Adds an engine. That loads nothing.
    pub(crate) async fn register(&self, registration: Registration) -> EngineId {
        let costs = match registration.calibration.clone() {
            Some(stored) => tokio::task::spawn_blocking(move || stored.read()).await.unwrap_or_default(),
            None => None,
        };
        self.ask(|reply| Message::Register(registration.into(), costs, reply)).await
    }

    /// Lets the engine finish the jobs that have it among their routes, and then unloads and forgets it.
    /// It takes no new job.
    pub(crate) fn retire(&self, engine: EngineId) {
        _ = self.mailbox.send(Message::Retire(engine));
    }

    /// A pinned engine stays loaded while it is idle, and is the last to make room for another.
    pub(crate) fn set_pinned(&self, engine: EngineId, is_pinned: bool) {
        _ = self.mailbox.send(Message::SetPinned(engine, is_pinned));
    }

    /// Queues a job. Dropping the ticket cancels it.
    pub(crate) async fn submit(&self, submission: Submission) -> Result<Ticket, Error> {
        let (client, updates) = mpsc::unbounded_channel();
        let ticket = Ticket::new(self.next_id(), updates);
        let timeline = Timeline::new(client, &submission);
        self.ask(|reply| Message::Submit(ticket.id, submission, timeline.into(), reply)).await?;
        Ok(ticket)
    }

    /// Waits until every earlier job has ended. From then until the lease is dropped, no job but a
    /// benchmark's runs, and no other engine loads.
    pub(crate) async fn lease(&self) -> Result<CancelOnDrop, Error> {
        let lease = self.next_id();
        self.ask(|reply| Message::Lease(lease.id, reply)).await?;
        Ok(lease)
    }

    /// An engine of these routes that has yet to be calibrated, and has not failed.
    pub(crate) async fn unmeasured(&self, routes: &[Route]) -> Option<EngineId> {
        self.ask(|reply| Message::Unmeasured(routes.into(), reply)).await
    }

    /// Every engine, loaded or not, in order of registration.
    pub(crate) async fn engines(&self) -> Vec<EngineStatus> {
        self.ask(Message::Engines).await
    }

    /// Fails every job that has not ended, and refuses all later ones.
    pub(crate) fn close(&self) {
        _ = self.mailbox.send(Message::Close);
    }

    /// Waits until the loaded engines have written their prefixes to disk.
    pub(crate) async fn flush(&self) {
        self.ask(Message::Flush).await;
    }

    /// Returns if the driver has ended while it has handles, which only a panic makes it do.
    pub(crate) async fn lost(&self) {
        self.mailbox.closed().await;
    }

    /// Makes the driver panic.
    #[cfg(test)]
    pub(crate) fn break_down(&self) {
        _ = self.mailbox.send(Message::BreakDown);
    }

    /// The id is guarded before the driver hears of it, so a client that leaves during any wait gives up
    /// its place.
    fn next_id(&self) -> CancelOnDrop {
        CancelOnDrop {
            id: JobId(self.next_job.fetch_add(1, Ordering::Relaxed)),
            mailbox: self.mailbox.clone(),
        }
    }

    async fn ask<T>(&self, message: impl FnOnce(oneshot::Sender<T>) -> Message) -> T {
        let (reply, answer) = oneshot::channel();
        _ = self.mailbox.send(message(reply));
        answer.await.expect("the driver lives as long as its handles")
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::host::service::tests::{config, fake};

    #[tokio::test]
    async fn a_retired_engine_leaves_the_list_and_the_others_keep_their_ids() {
        let dir = tempfile::tempdir().unwrap();
        let service = fake(config(dir.path(), &["one", "two"])).await;
        service.start().await.unwrap();
        let ids = async || Vec::from_iter(service.supervisor.engines().await.iter().map(|engine| engine.id));
        let before = ids().await;
        service.supervisor.retire(before[0]);
        let gone = async {
            while ids().await.len() == 2 {
                tokio::task::yield_now().await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), gone).await.unwrap();
        assert_eq!(ids().await, [before[1]]);
    }
}
