//! OpenAI's dialect, with the fields and routes that GenieX adds to it.

pub(crate) mod attachments;
pub(super) mod chat;
pub(super) mod completions;
pub(super) mod decisions;
pub(super) mod embeddings;
pub(super) mod logits;
mod logprobs;
pub(super) mod models;
pub(super) mod prompts;
mod reasoning;
pub(super) mod reply;
pub(super) mod responses;
mod settings;
mod target;
mod texts;
mod tools;
mod usage;
