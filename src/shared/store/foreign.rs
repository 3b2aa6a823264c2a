//! Finds models in the caches of GenieX, Hugging Face and LM Studio, which all know them by their repositories.
//! None is ever written to.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{
    Cache, Stored, bundle,
    folder::{children, files_in, grandchildren, path_variable},
    variant,
};
use crate::shared::text_file;

pub(crate) struct Foreign {
    geniex: PathBuf,
    hugging_face: PathBuf,
    lm_studio: PathBuf,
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

/// These tools use `~/.cache` on every system.
fn dot_cache() -> PathBuf {
    dirs::home_dir().unwrap_or_default().join(".cache")
}

pub(crate) fn hugging_face_home() -> PathBuf {
    path_variable("HF_HOME")
        .unwrap_or_else(|| path_variable("XDG_CACHE_HOME").unwrap_or_else(dot_cache).join("huggingface"))
}

/// LM Studio's home is where a file points to, or else in its older place if that exists. Its settings may
/// put the models elsewhere.
fn lm_studio_models() -> PathBuf {
    let user = dirs::home_dir().unwrap_or_default();
    let pointed = text_file::read(&user.join(".lmstudio-home-pointer")).ok().map(|text| text.trim().into());
    let older = Some(dot_cache().join("lm-studio")).filter(|older| older.is_dir());
    let home = pointed.or(older).unwrap_or_else(|| user.join(".lmstudio"));
    let settings = text_file::read(&home.join("settings.json")).unwrap_or_default();
    let settings: serde_json::Value = settings.parse().unwrap_or_default();
    settings["downloadsFolder"].as_str().map_or_else(|| home.join("models"), PathBuf::from)
}

impl Foreign {
    pub(crate) fn from_environment() -> Self {
        Self {
            geniex: path_variable("GENIEX_DATADIR").unwrap_or_else(|| dot_cache().join("geniex")),
            hugging_face: path_variable("HF_HUB_CACHE")
                .or_else(|| path_variable("HUGGINGFACE_HUB_CACHE"))
                .unwrap_or_else(|| hugging_face_home().join("hub")),
            lm_studio: lm_studio_models(),
        }
    }

    pub(crate) fn scan(&self, keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
        let geniex = grandchildren(&self.geniex.join("models")).filter(|(repository, _)| keep(repository));
        let mut models: Vec<_> =
            geniex.flat_map(|(repository, dir)| geniex_models(&repository, &dir)).collect();
        let hugging_face = self.snapshots(keep).into_iter().map(|folder| (Cache::HuggingFace, folder));
        let lm_studio = grandchildren(&self.lm_studio).filter(|(repository, _)| keep(repository));
        for (cache, (repository, dir)) in
            hugging_face.chain(lm_studio.map(|folder| (Cache::LmStudio, folder)))
        {
            let stored = |variant: variant::Variant| {
                Stored::new(&repository, &variant.quant, cache, dir.join(&variant.files[0]))
            };
            models.extend(variant::whole(&files_in(&dir)).into_iter().filter_map(stored));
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
