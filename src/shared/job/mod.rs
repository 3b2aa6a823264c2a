//! Jobs: what a request becomes once it is validated and tokenised, and the events that it gives.

mod adapters;
mod event;
mod format;
pub(crate) mod generic_call;
mod handover;
mod media;
mod message;
mod output;
pub(crate) mod prefix;
mod prompt;
mod sampling;
mod speculation;
mod task;
mod token;

pub(crate) use self::{
    adapters::AdapterMix,
    event::{Event, NOT_NUMBERS, rate},
    format::{BEGUN, Constraint, ForcedPrefix, Gbnf, GenericCalls, Guide, ReplyFormat, Rule, StrictSchemas},
    handover::Handover,
    media::{Media, Projection, Signal, Span, is_stand_in},
    message::Refusal,
    output::{Output, OutputRequest},
    prefix::{Occupancy, Prefix, PrefixFolder, Scope, Tier},
    sampling::Sampling,
    speculation::{DraftKind, DraftModel, HeadLimits, LONGEST_DRAFT, SpecType, Speculation},
    task::{EmbedJob, GenerateJob, Job, JobId, Purpose, Stage},
};
pub use self::{
    event::{Completion, FinishReason},
    format::Part,
    media::{Attachment, Medium},
    message::{Answer, Chat, Message, Role, Tool, ToolCall},
    output::Logprobs,
    prompt::{Infill, Prompt, PromptInput},
    sampling::{Dry, ExtraSamplers, SamplingChoices},
    speculation::Acceptance,
    token::Token,
};
