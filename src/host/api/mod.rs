//! The HTTP routes. Each only maps fields to a call of the service, and its events and errors back.

mod app;
pub(crate) mod body;
pub(super) mod error;
pub(super) mod limits;
pub(crate) mod openai;
mod ops;
mod routes;
mod speculation;
mod sse;

pub(super) use self::{app::App, openai::reply::new_id, ops::page, routes::routes};
