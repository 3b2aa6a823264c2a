//! What the scheduler asks the supervisor to do.

use super::engine::{EngineId, Route};
use crate::{
    host::error::Error,
    shared::job::{Completion, Event, Job, JobId},
};

#[derive(Debug)]
pub(crate) enum Effect {
    /// Start the engine's process, and answer with `handle_loaded` or `handle_exit`.
    Load { engine: EngineId, is_restart: bool },
    /// Let the process write its prefixes, end it, and answer with `handle_exit`.
    Unload(EngineId),
    /// End the process at once, because it has hung, and answer with `handle_exit`.
    Kill(EngineId),
    /// A retired engine has no process any more, and is never mentioned again.
    Removed(EngineId),

    /// The job is to run on this route from its beginning. A split needs a new file for its sequence.
    Placed { id: JobId, route: Route, warnings: Vec<String> },
    /// Give the job to the engine.
    Send { id: JobId, engine: EngineId, job: Job, phase: Phase },
    /// Tell the engine to drop the job.
    Cancel { id: JobId, engine: EngineId },
    /// Pass on an event that does not end the job.
    Progress { id: JobId, engine: EngineId, event: Event },
    /// This comes exactly once for every job that was accepted, and is the last that is said of it.
    Ended(JobId, End),

    /// The lease has the machine.
    LeaseGranted(JobId),
    /// The lease will never be granted, because the scheduler has closed.
    LeaseRefused(JobId),

    /// For the metrics: a full queue has refused a job whose first choice was this engine.
    Rejected(EngineId),
    /// For the metrics: a job has left this engine for another route.
    FellBack(EngineId),
}

/// The part of a job that one engine is to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Whole,
    Prefill,
    Decode,
}

#[derive(Debug)]
pub(crate) enum End {
    Finished(EngineId, Completion),
    Failed(Error),
    Cancelled,
}
