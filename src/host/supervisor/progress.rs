//! What a client is told about its job.

use std::time::Duration;

use crate::{
    host::{error::Error, scheduler::Route},
    shared::{
        device::Lane,
        job::{Completion, Output, Part},
    },
};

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
    /// The job's lane. Of a split's two, it is the first that is not the CPU.
    pub lane: Lane,
    /// What is done otherwise than was asked.
    pub warnings: Vec<String>,
}

/// What a job's timeline sends to its ticket.
pub(super) enum Update {
    Placed(Placement),
    Progress(Result<Progress, Error>),
}
