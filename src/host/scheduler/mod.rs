//! Decides where and when each job runs, which engines are loaded, and what follows a failure.
//!
//! Nothing here reads a clock, a file or a channel. The [supervisor](super::supervisor) tells the
//! [`Scheduler`] what has happened and what time it is, and carries out the [`Effect`]s that it gives.

mod effect;
mod engine;
mod health;
mod job;
mod life_cycle;
mod placer;
mod queue;
mod speed;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    effect::{Effect, End, Phase},
    engine::{EngineDescription, EngineId, Exit, Route, State, Status},
    job::Submission,
    life_cycle::{ExitKind, Scheduler},
    queue::Policy,
};
