//! How an engine computes on the CPU: what the user may set, and what is found by trying.

use serde::{Deserialize, Serialize};
pub(crate) use snapserve_kernels::CacheType;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum KernelChoice {
    /// Those that beat ggml's on this machine.
    Auto,
    Off,
    /// All of them, with the instruction set of this name.
    Forced(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tuning {
    /// For a step of one token, which memory may bound before the cores do.
    pub decode_threads: usize,
    /// The most tokens in a step.
    pub batch: usize,
}

/// What a loaded engine has settled on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Such as `matmul q4_0 avx2`.
    pub kernels: Vec<String>,
    pub tuning: Option<Tuning>,
}
