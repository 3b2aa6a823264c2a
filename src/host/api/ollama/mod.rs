//! Ollama's dialect, which many desktop tools speak alone. Its errors are `{"error": "..."}`.

pub(super) mod embed;
pub(super) mod generate;
pub(super) mod manage;
pub(super) mod models;
mod options;
mod response;
