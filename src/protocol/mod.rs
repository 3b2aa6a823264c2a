//! What the server and its children say to each other.

mod child;
pub(crate) mod frame;
mod job;
mod message;
mod runtime;

pub(crate) use child::{Assignment, Command, EngineSpec, ModelInfo, Prompt, Report, Sizing, Unavailable};
pub(crate) use job::{Completion, Event, FinishReason, Job, JobId, Purpose, Sampling, Token};
pub(crate) use message::{Message, Role};
pub(crate) use runtime::Runtime;
