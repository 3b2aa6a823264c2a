//! The files of a Hugging Face checkpoint, on disk or still on the hub.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use crate::shared::{
    store::{
        Defaults, StoreError,
        error::At,
        folder::{children, grandchildren},
    },
    text_file,
};

const INDEX: &str = "model.safetensors.index.json";
const SINGLE: &str = "model.safetensors";
pub(super) const CONFIG: &str = "config.json";
pub(super) const POOLING: &str = "1_Pooling/config.json";
pub(super) const PREPROCESSOR: &str = "preprocessor_config.json";
pub(in crate::worker::fetch) const GENERATION_CONFIG: &str = "generation_config.json";
const DESCRIPTION: [&str; 12] = [
    CONFIG,
    GENERATION_CONFIG,
    INDEX,
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "modules.json",
    POOLING,
    PREPROCESSOR,
];

struct File {
    name: String,
    path: Option<PathBuf>,
}

/// Files are looked up in any letter case.
pub(in crate::worker::fetch) struct Checkpoint {
    files: BTreeMap<String, File>,
    /// Whether the files on disk are our own downloads, and not a user's.
    is_remote: bool,
}

impl Checkpoint {
    pub(in crate::worker::fetch) fn in_folder(dir: &Path) -> Self {
        let files = children(dir).into_iter().chain(grandchildren(dir)).filter(|(_, path)| path.is_file());
        let files = files.map(|(name, path)| (name.to_lowercase(), File { name, path: Some(path) }));
        Self { files: files.collect(), is_remote: false }
    }

    pub(in crate::worker::fetch) fn remote(names: impl Iterator<Item = String>) -> Self {
        let files = names.map(|name| (name.to_lowercase(), File { name, path: None }));
        Self { files: files.collect(), is_remote: true }
    }

    pub(super) fn is_remote(&self) -> bool {
        self.is_remote
    }

    pub(in crate::worker::fetch) fn has_model(&self) -> bool {
        self.has(CONFIG) && (self.has(INDEX) || self.has(SINGLE))
    }

    /// Whether the weights are all there, and the tokenizer's settings with them.
    pub(in crate::worker::fetch) fn is_whole(&self) -> bool {
        let has_weights = self.weight_files().is_ok_and(|files| files.iter().all(|file| self.has(file)));
        has_weights && self.has("tokenizer_config.json")
    }

    /// The small files from which an import is planned.
    pub(in crate::worker::fetch) fn description_files(&self) -> Vec<String> {
        DESCRIPTION.into_iter().filter(|name| self.has(name)).map(String::from).collect()
    }

    pub(in crate::worker::fetch) fn weight_files(&self) -> Result<Vec<String>, StoreError> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        Ok(match self.json::<Index>(INDEX)? {
            Some(index) => BTreeSet::from_iter(index.weight_map.into_values()).into_iter().collect(),
            None => vec![SINGLE.into()],
        })
    }

    pub(in crate::worker::fetch) fn fetch(
        &mut self,
        names: &[String],
        download: impl Fn(&str) -> Result<PathBuf, StoreError>,
    ) -> Result<(), StoreError> {
        for name in names {
            let file = self.files.get_mut(&name.to_lowercase()).ok_or_else(|| missing(name))?;
            file.path = Some(download(&file.name)?);
        }
        Ok(())
    }

    /// Deletes the files that were downloaded. A folder's are never touched.
    pub(in crate::worker::fetch) fn delete_fetched(&self) {
        let fetched = self.files.values().filter_map(|file| file.path.as_ref()).filter(|_| self.is_remote);
        for path in fetched {
            _ = fs::remove_file(path);
        }
    }

    /// The names of these files, in the letter case that they have.
    pub(in crate::worker::fetch) fn spellings(&self, names: &[String]) -> Result<Vec<String>, StoreError> {
        let spelling = |name: &String| self.files.get(&name.to_lowercase()).map(|file| file.name.clone());
        names.iter().map(|name| spelling(name).ok_or_else(|| missing(name))).collect()
    }

    /// The files that [`Self::defaults`] reads.
    pub(in crate::worker::fetch) fn defaults_files(&self) -> Vec<String> {
        [CONFIG, GENERATION_CONFIG].into_iter().filter(|name| self.has(name)).map(String::from).collect()
    }

    pub(in crate::worker::fetch) fn defaults(&self) -> Result<Defaults, StoreError> {
        let generation = self.json(GENERATION_CONFIG)?.unwrap_or_default();
        Ok(Defaults::of_checkpoint(&self.required_json(CONFIG)?, &generation))
    }

    /// The size of the weights' files, which must be on disk.
    pub(super) fn weight_bytes(&self) -> Result<u64, StoreError> {
        let size = |name: &String| Ok(self.path(name)?.metadata().at(name.as_ref())?.len());
        self.weight_files()?.iter().map(size).sum()
    }

    /// The files on disk that an import reads.
    pub(in crate::worker::fetch) fn paths(&self) -> Vec<&Path> {
        let names = [self.description_files(), self.weight_files().unwrap_or_default()].concat();
        names.iter().filter_map(|name| self.path(name).ok()).collect()
    }

    pub(in crate::worker::fetch) fn has(&self, name: &str) -> bool {
        self.files.contains_key(&name.to_lowercase())
    }

    pub(super) fn path(&self, name: &str) -> Result<&Path, StoreError> {
        self.files
            .get(&name.to_lowercase())
            .and_then(|file| file.path.as_deref())
            .ok_or_else(|| missing(name))
    }

    /// A file's text, with line ends as Python reads them, since a template's become part of every prompt.
    pub(super) fn text(&self, name: &str) -> Result<Option<String>, StoreError> {
        let read = || Ok(text_file::read(self.path(name)?).at(name.as_ref())?.replace("\r\n", "\n"));
        self.has(name).then(read).transpose()
    }

    pub(super) fn json<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        let parse =
            |text: String| serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&text));
        self.text(name)?.map(parse).transpose().at(name.as_ref())
    }

    pub(super) fn required_json<T: DeserializeOwned>(&self, name: &str) -> Result<T, StoreError> {
        self.json(name)?.ok_or_else(|| missing(name))
    }
}

fn missing(name: &str) -> StoreError {
    StoreError::File { path: name.into(), cause: "the checkpoint lacks this file".into() }
}
