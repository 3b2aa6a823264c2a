//! How an engine computes on the CPU: what the user may set, and what is found by trying.

use serde::{Deserialize, Serialize};

/// How keys and values are kept.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum CacheType {
    F16,
    Q8_0,
}

impl CacheType {
    pub(crate) const ALL: [Self; 2] = [Self::F16, Self::Q8_0];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::F16 => "f16",
            Self::Q8_0 => "q8_0",
        }
    }
}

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
