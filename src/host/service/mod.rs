//! The core under every interface: requests go in, events come out, and there is one error type.
//!
//! `core` has the [`Service`] and the steps that all requests share. Each other file adds one kind of request.

pub(crate) mod bench;
mod cache_files;
mod core;
pub(crate) mod decide;
mod embed;
mod gauges;
mod generate;
mod inspect;
mod library;
mod logits;
mod models;
mod reply;
mod request;
mod rerank;
#[cfg(test)]
pub(crate) mod tests;

pub use self::{
    core::Service,
    embed::{EmbedRequest, Embeddings},
    models::ModelSummary,
    reply::{Choice, Reply, ReplyEvent},
    request::GenerateRequest,
    rerank::{RerankRequest, Scores},
};
pub(crate) use self::{
    core::warn_of_unused_features,
    library::LibraryEntry,
    request::{MAX_CHOICES, MAX_TOP_LOGPROBS},
};
