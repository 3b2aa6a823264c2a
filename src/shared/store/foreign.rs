//! Finds models in GenieX's cache and Hugging Face's. Neither is ever written to.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{
    Cache, Stored, bundle,
    folder::{children, files_in, grandchildren},
    variant,
};
use crate::shared::text_file;

pub(crate) struct Foreign {
    geniex: PathBuf,
    hugging_face: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GenieXManifest {
    model_file: BTreeMap<String, Option<GenieXFile>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct GenieXFile {
    name: Option<String>,
    downloaded: Option<bool>,
}

/// Both tools use `~/.cache` on every system.
fn dot_cache() -> PathBuf {
    dirs::home_dir().unwrap_or_default().join(".cache")
}

pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).and_then(|value| std::path::absolute(value).ok())
}

pub(crate) fn hugging_face_home() -> PathBuf {
    path_variable("HF_HOME")
        .unwrap_or_else(|| path_variable("XDG_CACHE_HOME").unwrap_or_else(dot_cache).join("huggingface"))
}

impl Foreign {
    pub(crate) fn from_environment() -> Self {
        Self {
            geniex: path_variable("GENIEX_DATADIR").unwrap_or_else(|| dot_cache().join("geniex")),
            hugging_face: path_variable("HF_HUB_CACHE").unwrap_or_else(|| hugging_face_home().join("hub")),
        }
    }

    pub(crate) fn scan(&self, keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
        let geniex = grandchildren(&self.geniex.join("models")).filter(|(repository, _)| keep(repository));
        let mut models: Vec<_> =
            geniex.flat_map(|(repository, dir)| geniex_models(&repository, &dir)).collect();
        for (repository, snapshot) in self.snapshots(keep) {
            let stored = |variant: variant::Variant| {
                Stored::new(&repository, &variant.quant, Cache::HuggingFace, snapshot.join(&variant.files[0]))
            };
            models.extend(variant::whole(&files_in(&snapshot)).into_iter().filter_map(stored));
        }
        models
    }

    /// Repositories in Hugging Face's cache, each with its snapshot folders: the main branch's first.
    pub(crate) fn snapshots(&self, keep: &dyn Fn(&str) -> bool) -> Vec<(String, PathBuf)> {
        let mut found = Vec::new();
        for (name, dir) in children(&self.hugging_face) {
            let repository = name.strip_prefix("models--").map(|name| name.replacen("--", "/", 1));
            if let Some(repository) = repository.filter(|repository| keep(repository)) {
                let main = text_file::read(&dir.join("refs/main")).unwrap_or_default();
                let mut snapshots = children(&dir.join("snapshots"));
                snapshots.sort_by_key(|(revision, _)| revision != main.trim());
                found.extend(snapshots.into_iter().map(|(_, snapshot)| (repository.clone(), snapshot)));
            }
        }
        found
    }
}

fn geniex_models(repository: &str, dir: &Path) -> Vec<Stored> {
    let text = text_file::read(&dir.join("geniex.json")).unwrap_or_default();
    let files =
        serde_json::from_str(&text).map(|manifest: GenieXManifest| manifest.model_file).unwrap_or_default();
    let stored = |(key, file): (String, Option<GenieXFile>)| {
        let name = file.filter(|file| file.downloaded == Some(true))?.name?;
        let (named, name) = match variant::quant_of(&name) {
            Some(quant) => (quant, name),
            None => (bundle::QUANT.into(), bundle::CONFIG.into()),
        };
        // Older manifests give `N/A` for the quantisation.
        let quant = if key == "N/A" { named } else { key.to_uppercase() };
        Stored::new(repository, &quant, Cache::GenieX, dir.join(name))
    };
    files.into_iter().filter_map(stored).collect()
}
