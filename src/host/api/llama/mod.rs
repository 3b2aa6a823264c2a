//! llama-server's own routes, and what vLLM adds to those for tokens.

pub(super) mod infill;
pub(super) mod props;
pub(super) mod tokens;
