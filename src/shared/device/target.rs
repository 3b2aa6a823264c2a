//! The machine that a model is fetched for.

use serde::{Deserialize, Serialize};

use super::Module;

/// What a model is to run on, which decides among its bundles and quantisations.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Target {
    pub chipset: Option<String>,
    /// The release of AI Hub's models that was asked for.
    pub aihub_release: Option<String>,
    pub modules: Vec<Module>,
    /// The memory budget.
    pub memory: u64,
    /// Whether it is to draft for another model, which a draft head can.
    pub is_draft: bool,
}
