//! The libraries that run models.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Runtime {
    /// For GGUF files.
    LlamaCpp,
    /// For bundles.
    Qairt,
}

impl Runtime {
    /// GenieX's name for it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::LlamaCpp => "llama_cpp",
            Self::Qairt => "qairt",
        }
    }
}
