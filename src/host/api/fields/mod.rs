//! The fields that several dialects have, and how a request's fields are read.

mod attachments;
mod chat;
mod context;
mod reasoning;
mod samplers;
mod settings;
pub(super) mod speculation;
mod spellings;
mod target;
mod texts;
mod tools;
mod warnings;

pub(crate) use self::attachments::Fetcher;
pub(super) use self::{
    attachments::from_base64,
    chat::{ChatFields, role},
    context::RequestContext,
    reasoning::{Reasoning, ReasoningFields},
    settings::{Generation, SettingsFields},
    target::TargetFields,
    texts::Texts,
    tools::{ChatTool, Function, ToolChoice, Toolbox, new_call_id},
    warnings::Warnings,
};
