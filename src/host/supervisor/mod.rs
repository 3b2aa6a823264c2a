//! Starts, watches and talks to the child processes. The decisions are the [scheduler](super::scheduler)'s.

mod child;
mod discovery;
mod driver;
mod engine_process;
mod engine_record;
mod environment;
#[cfg(test)]
pub(crate) mod fake;
mod gpu_aliases;
mod handle;
mod heat_watch;
mod launcher;
mod message;
mod preparer;
mod progress;
mod ticket;
mod timeline;

pub use self::progress::Outcome;
pub(crate) use self::{
    discovery::{Accelerators, Device, Devices, Discovery},
    engine_record::{EngineStatus, Registration},
    handle::Supervisor,
    launcher::{Launcher, Program},
    preparer::Preparer,
    progress::{Placement, Progress},
    ticket::Ticket,
};
pub(crate) use super::scheduler::Submission;
