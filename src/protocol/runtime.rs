//! The libraries that run models, and the device on which each does.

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

    /// As replies, reports and metrics name it.
    pub(crate) fn device(self) -> &'static str {
        match self {
            Self::LlamaCpp => "cpu",
            Self::Qairt => "npu",
        }
    }

    pub(crate) fn device_id(self) -> String {
        format!("{}:{}", self.name(), self.device())
    }

    /// Whether a choice of device can be served. The error reads on from the name of the field.
    pub(crate) fn check_choice(self, choice: &str) -> Result<(), String> {
        let id = self.device_id();
        if ["", "auto", self.device(), self.name(), &id].iter().any(|name| name.eq_ignore_ascii_case(choice))
        {
            return Ok(());
        }
        Err(format!("names `{choice}`, but this model runs only on `{id}`"))
    }
}
