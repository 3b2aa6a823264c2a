//! A model on disk, and the cache that it is in.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use super::{Defaults, StoreError, bundle, error::At, header::Header, manifest::Manifest, variant};
use crate::shared::{
    device::{Runtime, Target},
    job::SamplingChoices,
};

/// The runtime that loads the model at this path.
pub(crate) fn runtime_of(path: &Path) -> Runtime {
    if path.ends_with(bundle::CONFIG) { Runtime::Qairt } else { Runtime::LlamaCpp }
}

/// A model that can be loaded.
#[derive(Debug, Clone)]
pub(crate) struct LocalModel {
    pub id: String,
    /// A GGUF file, the first part of a split one, or a bundle's `genie_config.json`.
    pub path: PathBuf,
    /// The bytes of all its files.
    pub size: u64,
    pub modified: SystemTime,
    pub extras: Extras,
}

/// What another tool keeps for a model outside its file.
#[derive(Debug, Clone, Default)]
pub(crate) struct Extras {
    pub projector: Option<PathBuf>,
    pub system_prompt: Option<String>,
    pub sampling: SamplingChoices,
}

impl LocalModel {
    pub(crate) fn runtime(&self) -> Runtime {
        runtime_of(&self.path)
    }

    /// Whether it has an encoder for images or sounds. The encoder is not opened.
    pub(crate) fn has_encoder(&self) -> bool {
        match self.runtime() {
            Runtime::Qairt => bundle::has_vision(&self.path),
            Runtime::LlamaCpp => self.projector().is_some(),
        }
    }

    /// The file with a GGUF model's encoder.
    pub(crate) fn projector(&self) -> Option<PathBuf> {
        self.extras.projector.clone().or_else(|| super::projector_of(&self.path))
    }

    pub(crate) fn at(id: String, path: PathBuf) -> Result<Self, StoreError> {
        let modified = fs::metadata(&path).and_then(|metadata| metadata.modified()).at(&path)?;
        let extras = Extras::default();
        if let (Runtime::Qairt, Some(dir)) = (runtime_of(&path), path.parent()) {
            return Ok(Self { id, size: bundle::size_of_folder(dir), path, modified, extras });
        }
        let parts = variant::parts(&path.file_name().unwrap_or_default().to_string_lossy());
        let sizes = parts
            .iter()
            .map(|part| path.with_file_name(part))
            .map(|part| Ok(fs::metadata(&part).at(&part)?.len()));
        Ok(Self { id, size: sizes.sum::<Result<_, StoreError>>()?, path, modified, extras })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cache {
    Snapserve,
    GenieX,
    HuggingFace,
    LmStudio,
    Ollama,
    /// One that `models_dir` names.
    Folder,
}

impl Cache {
    /// Whether its models are known by a hub's repository. The others have names of their own.
    pub(crate) fn has_repositories(self) -> bool {
        !matches!(self, Self::Ollama | Self::Folder)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Snapserve => "snapserve",
            Self::GenieX => "GenieX",
            Self::HuggingFace => "Hugging Face",
            Self::LmStudio => "LM Studio",
            Self::Ollama => "Ollama",
            Self::Folder => "folder",
        }
    }
}

/// One quantisation of a repository, in one of the caches.
#[derive(Debug, Clone)]
pub(crate) struct Stored {
    pub repository: String,
    pub quant: String,
    pub cache: Cache,
    pub model: LocalModel,
    /// Whether it can only draft for another model.
    pub is_head: bool,
    /// Whether it is an import of a small model, at a precision that damages it.
    pub(super) is_too_coarse: bool,
}

impl Stored {
    /// `None` if a file is missing.
    pub(super) fn new(repository: &str, quant: &str, cache: Cache, path: PathBuf) -> Option<Self> {
        Some(Self::of(LocalModel::at(format!("{repository}:{quant}"), path).ok()?, repository, quant, cache))
    }

    pub(super) fn of(model: LocalModel, repository: &str, quant: &str, cache: Cache) -> Self {
        let is_head = variant::is_head(&model.path);
        Self {
            repository: repository.into(),
            quant: quant.into(),
            cache,
            model,
            is_head,
            is_too_coarse: false,
        }
    }

    /// Lower is better.
    pub(crate) fn rank(&self, target: &Target) -> impl Ord + use<> {
        let is_too_large = self.model.size > target.memory;
        // AI Hub has some models in both forms, and a bundle is of use only on a Snapdragon.
        let suits_less = (self.model.runtime() == Runtime::Qairt) != target.chipset.is_some();
        (
            self.is_head,
            is_too_large,
            suits_less,
            self.is_too_coarse,
            variant::rank(&self.quant, self.model.size, target),
        )
    }
}

/// The defaults of a GGUF model. A stored import has them in its manifest: an earlier importer left
/// them out of the file.
pub(crate) fn defaults_of_gguf(path: &Path) -> Defaults {
    let manifest = path.parent().and_then(|dir| Manifest::read(dir).ok());
    let stored = manifest.filter(|manifest| path.ends_with(&manifest.files[0].name));
    let in_file = || Some(Defaults::of_header(&Header::read(path).ok()?.values));
    stored.and_then(|manifest| manifest.defaults).or_else(in_file).unwrap_or_default()
}
