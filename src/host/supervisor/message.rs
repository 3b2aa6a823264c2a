//! What the driver's task is told, by the rest of the server and by the engines' processes.

use tokio::sync::{mpsc, oneshot};

use super::{
    engine_process::ProcessEvent,
    engine_record::{EngineStatus, Registration},
    timeline::Timeline,
};
use crate::{
    host::{
        error::Error,
        scheduler::{EngineId, Route, Submission},
    },
    shared::{
        device::{Costs, Heat},
        job::JobId,
    },
};

pub(super) type Mailbox = mpsc::UnboundedSender<Message>;

/// Each but `Process` and `Heat` stands for the method of [`Supervisor`](super::Supervisor) with the same name.
pub(super) enum Message {
    /// The costs are those that an earlier run stored.
    Register(Box<Registration>, Option<Costs>, oneshot::Sender<EngineId>),
    Retire(EngineId),
    SetPinned(EngineId, bool),
    Submit(JobId, Submission, Box<Timeline>, oneshot::Sender<Result<(), Error>>),
    Lease(JobId, oneshot::Sender<Result<(), Error>>),
    /// A ticket or a lease was dropped.
    Cancel(JobId),
    Unmeasured(Vec<Route>, oneshot::Sender<Option<EngineId>>),
    Engines(oneshot::Sender<Vec<EngineStatus>>),
    Close,
    Flush(oneshot::Sender<()>),
    Process(EngineId, ProcessEvent),
    Heat(Heat),
    #[cfg(test)]
    BreakDown,
}

/// Cancels a job or a lease when it is dropped. That does nothing to a job that has ended.
pub(crate) struct CancelOnDrop {
    pub(super) id: JobId,
    pub(super) mailbox: Mailbox,
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        _ = self.mailbox.send(Message::Cancel(self.id));
    }
}
