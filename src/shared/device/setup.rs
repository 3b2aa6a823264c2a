//! How an engine computes on the CPU: what the user may set, and what is found by trying.

use serde::{Deserialize, Serialize};
pub(crate) use snapserve_kernels::CacheType;

/// A value of `--kernels`. The `Debug` text of a variant is part of the names of stored files.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum KernelChoice {
    /// Ours with the best instruction set, except where ggml's are known to be faster.
    Auto,
    Off,
    /// All of ours, with the instruction set of this name.
    Forced(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tuning {
    /// The threads for a step of one token, which memory may bound before the cores do.
    pub decode_threads: usize,
    /// The most tokens in a step.
    pub batch: usize,
}

/// What a loaded engine has settled on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// The kernels in use, such as `matmul q4_0 avx2`.
    pub kernels: Vec<String>,
    pub tuning: Option<Tuning>,
}
