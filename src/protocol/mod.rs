//! What the server and its children say to each other.

mod child;
mod costs;
mod cpu;
mod form;
pub(crate) mod frame;
mod handover;
mod job;
mod lane;
mod media;
mod message;
mod module;
pub(crate) mod prefix;
mod readout;
mod runtime;
mod sampling;
mod speculation;

pub(crate) use child::{
    Assignment, Check, Command, Draft, EngineSpec, Loaded, ModelInfo, Prompt, Report, Sizing, Target,
    Unavailable,
};
pub(crate) use costs::Costs;
pub(crate) use cpu::{CacheType, KernelChoice, Setup, Tuning};
pub(crate) use form::{Form, Gbnf, Guide, Lead, Part, Promises, Rule};
pub(crate) use handover::Handover;
pub(crate) use job::{Completion, Event, FinishReason, Job, JobId, Purpose, Stage, Token, rate};
pub(crate) use lane::{Accelerator, Backend, Lane};
pub(crate) use media::{Attachment, Media, Medium, Projection, Span, is_stand_in};
pub(crate) use message::{Answer, Chat, Message, Refusal, Role, Tool, ToolCall};
pub(crate) use module::{Class, Module};
pub(crate) use prefix::{Occupancy, Prefix, PrefixFolder, Scope, Tier};
pub(crate) use readout::{Logprobs, Readout, Wants};
pub(crate) use runtime::Runtime;
pub(crate) use sampling::{Sampling, SamplingChoices};
pub(crate) use speculation::{Acceptance, DraftKind, DraftModel, LONGEST_DRAFT, SpecType, Speculation};
