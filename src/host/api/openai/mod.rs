//! OpenAI's dialect, with the fields and routes that GenieX adds to it.

pub(super) mod chat;
pub(super) mod completions;
pub(super) mod decisions;
pub(super) mod embeddings;
pub(super) mod logits;
pub(super) mod models;
pub(super) mod prompts;
pub(super) mod responses;
