//! Which LoRA adapters a job runs with.

use serde::{Deserialize, Serialize};

/// Some of an engine's adapters, each with its scale. The default is none of them.
#[derive(Debug, Clone, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub(crate) struct AdapterMix(Vec<(usize, f32)>);

impl AdapterMix {
    /// Takes a finite scale for each of the engine's adapters.
    pub(crate) fn new(scales: impl IntoIterator<Item = f32>) -> Self {
        Self(scales.into_iter().enumerate().filter(|&(_, scale)| scale != 0.0).collect())
    }

    /// The place of each among the engine's adapters, and its scale.
    pub(crate) fn parts(&self) -> &[(usize, f32)] {
        &self.0
    }
}
