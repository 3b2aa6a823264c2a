//! Benchmarks, for the command line and the route alike. Every run goes through the scheduler.

mod cell;
mod jobs;
mod logits;
mod measure;
mod report;
mod run;
mod summary;
mod sweep;
mod trial;

pub use self::{
    cell::{BenchInput, Cell},
    measure::BenchActivity,
    report::BenchReport,
};
pub(crate) use self::{
    cell::{MAX_RUNS, MAX_TOKENS},
    logits::LogitsReport,
    report::{Spread, Subject},
    summary::BenchSummary,
    sweep::Sweep,
    trial::{TRIAL_PROMPT, TRIAL_REPLY, Trial},
};
