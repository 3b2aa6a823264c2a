//! Starts, watches and talks to the child processes. The decisions are the [scheduler](super::scheduler)'s.

mod child;
mod discovery;
mod driver;
mod engine_process;
#[cfg(test)]
pub(crate) mod fake;
mod gpu_aliases;
mod launcher;
mod preparer;
mod ticket;
mod timeline;

pub use self::ticket::Outcome;
pub(crate) use self::{
    discovery::{Accelerators, Device, Devices, Discovery},
    driver::{EngineStatus, Registration, Supervisor},
    launcher::{Launcher, Program},
    preparer::Preparer,
    ticket::{Placement, Progress, Submission, Ticket},
};
