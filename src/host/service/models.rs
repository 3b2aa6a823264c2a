//! Lists, loads and unloads models.

use std::{path::PathBuf, time::SystemTime};

use super::core::Service;
use crate::{
    host::{error::Error, registry::ModelChoice},
    shared::store::LocalModel,
};

/// A model that requests can name.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelSummary {
    /// What requests call it.
    pub id: String,
    /// A GGUF file, the first part of a split one, or a bundle's `genie_config.json`.
    pub path: PathBuf,
    /// The bytes of all its files.
    pub size: u64,
    /// When its file was written.
    pub modified: SystemTime,
    /// `llama_cpp` or `qairt`.
    pub runtime: &'static str,
    /// Whether it has an encoder for images or sounds.
    pub has_encoder: bool,
    /// The tokens that one request may use. It is known while the model is open, from its first use on.
    pub context: Option<usize>,
}

impl Service {
    /// The models named at start, and then every other stored model.
    pub async fn models(&self) -> Vec<ModelSummary> {
        self.registry.catalog.list().await.into_iter().map(|file| self.summary(file)).collect()
    }

    /// Looks one model up, without the network.
    ///
    /// # Errors
    ///
    /// If it is not stored, is damaged, or is still being fetched.
    pub async fn model(&self, id: &str) -> Result<ModelSummary, Error> {
        Ok(self.summary(self.registry.catalog.find(id).await?))
    }

    /// Loads a model that generates text, so that its first request need not wait for that.
    ///
    /// # Errors
    ///
    /// If the model cannot be found or loaded, or the queue is full.
    pub async fn load(&self, model: &ModelChoice) -> Result<(), Error> {
        self.warm_up(&self.plan_text(model).await?).await
    }

    /// Ends a model's workers, and so gives back their memory, once its requests have finished. It stays
    /// stored, and a later request loads it again.
    ///
    /// # Errors
    ///
    /// If there is no such model.
    pub async fn unload(&self, id: &str) -> Result<(), Error> {
        self.registry.close(&self.registry.catalog.find(id).await?);
        Ok(())
    }

    fn summary(&self, file: LocalModel) -> ModelSummary {
        ModelSummary {
            context: self.registry.get(&file).map(|model| model.info.context),
            runtime: file.runtime().name(),
            has_encoder: file.has_encoder(),
            id: file.id,
            path: file.path,
            size: file.size,
            modified: file.modified,
        }
    }
}
