//! The server process. It runs no model code, and reaches the workers only through their pipes.

pub(crate) mod api;
mod aside;
pub(crate) mod error;
pub(crate) mod http;
mod patience;
pub(crate) mod registry;
mod scheduler;
pub(crate) mod service;
pub(crate) mod supervisor;
mod telemetry;
