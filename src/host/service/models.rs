//! Lists the models that requests can name.

use std::{path::PathBuf, time::SystemTime};

use super::core::Service;
use crate::{
    host::{error::Error, registry::Resolved},
    shared::store::{Kind, LocalModel},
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

impl ModelSummary {
    pub(super) fn new(file: LocalModel, context: Option<usize>) -> Self {
        Self {
            context,
            runtime: file.runtime().name(),
            has_encoder: file.has_encoder(),
            id: file.id,
            path: file.path,
            size: file.size,
            modified: file.modified,
        }
    }
}

impl Service {
    /// The models named at start, then every other stored model, and then the aliases and the adapters.
    pub async fn models(&self) -> Vec<ModelSummary> {
        let catalog = &self.registry.catalog;
        let other_names = catalog.other_names().await;
        let mut models = Vec::new();
        for listed in catalog.list().await {
            let is_hidden = other_names.iter().any(|other| other.name.eq_ignore_ascii_case(&listed.file.id));
            if listed.kind != Some(Kind::Adapter) && !is_hidden {
                let context = self.registry.get(&listed.file).map(|model| model.info.context);
                models.push(ModelSummary::new(listed.file, context));
            }
        }
        let named = |other: Resolved| ModelSummary { id: other.name.clone(), ..self.summary(other) };
        models.extend(other_names.into_iter().map(named));
        models
    }

    /// Looks up the model that answers to a name, without the network.
    ///
    /// # Errors
    ///
    /// If it is not stored, is damaged, or is still being fetched.
    pub async fn model(&self, name: &str) -> Result<ModelSummary, Error> {
        let catalog = &self.registry.catalog;
        let found = match (catalog.look_up(name).await, self.config.default_model()) {
            (Err(Error::UnknownModel(_)), Some(default)) if self.config.alias(name).is_none() => {
                catalog.look_up(default).await
            }
            (found, _) => found,
        }?;
        let is_listed = |other: &Resolved| other.name.eq_ignore_ascii_case(&found.name);
        let own_name = catalog.other_names().await.into_iter().find(is_listed).map(|other| other.name);
        let summary = self.summary(found);
        Ok(ModelSummary { id: own_name.unwrap_or(summary.id), ..summary })
    }

    fn summary(&self, model: Resolved) -> ModelSummary {
        let context = self.registry.get_resolved(&model).map(|model| model.info.context);
        ModelSummary::new(model.file, context)
    }
}
