//! The HTTP routes. Each only maps fields to a call of the service, and its events and errors back.
//!
//! There is a folder for each dialect, and `fields` has what they share.

mod anthropic;
mod app;
pub(crate) mod body;
pub(crate) mod error;
pub(crate) mod fields;
pub(super) mod limits;
mod llama;
mod logprobs;
mod manager;
mod ollama;
mod openai;
mod ops;
mod reply;
mod rerank;
mod routes;
mod sse;
mod stored;
mod usage;

pub(crate) use self::ops::library::PullStatus;
pub(super) use self::{
    app::App,
    manager::Manager,
    ops::page,
    reply::new_id,
    routes::{private_routes, routes},
};
