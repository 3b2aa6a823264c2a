//! The files of a Hugging Face checkpoint, on disk or still on the hub.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    store::{
        StoreError,
        error::At,
        folder::{children, grandchildren},
    },
    text_file,
};

const INDEX: &str = "model.safetensors.index.json";
const SINGLE: &str = "model.safetensors";
const DESCRIPTION: [&str; 11] = [
    "config.json",
    INDEX,
    "tokenizer.json",
    "tokenizer.model",
    "tokenizer_config.json",
    "added_tokens.json",
    "chat_template.jinja",
    "chat_template.json",
    "modules.json",
    super::bert::POOLING,
    super::smolvlm::PREPROCESSOR,
];

struct File {
    name: String,
    path: Option<PathBuf>,
}

/// Files are looked up in any letter case.
pub(in crate::store) struct Checkpoint(BTreeMap<String, File>);

impl Checkpoint {
    pub(in crate::store) fn in_folder(dir: &Path) -> Self {
        let files = children(dir).into_iter().chain(grandchildren(dir)).filter(|(_, path)| path.is_file());
        Self(files.map(|(name, path)| (name.to_lowercase(), File { name, path: Some(path) })).collect())
    }

    pub(in crate::store) fn remote(names: impl Iterator<Item = String>) -> Self {
        Self(names.map(|name| (name.to_lowercase(), File { name, path: None })).collect())
    }

    pub(in crate::store) fn has_model(&self) -> bool {
        self.has("config.json") && (self.has(INDEX) || self.has(SINGLE))
    }

    /// Whether the weights are all there, and the tokenizer's settings with them.
    pub(in crate::store) fn is_whole(&self) -> bool {
        let has_weights = self.weight_files().is_ok_and(|files| files.iter().all(|file| self.has(file)));
        has_weights && self.has("tokenizer_config.json")
    }

    /// The small files from which an import is planned.
    pub(in crate::store) fn description_files(&self) -> Vec<String> {
        DESCRIPTION.into_iter().filter(|name| self.has(name)).map(String::from).collect()
    }

    pub(in crate::store) fn weight_files(&self) -> Result<Vec<String>, StoreError> {
        #[derive(Deserialize)]
        struct Index {
            weight_map: BTreeMap<String, String>,
        }
        Ok(match self.json::<Index>(INDEX)? {
            Some(index) => BTreeSet::from_iter(index.weight_map.into_values()).into_iter().collect(),
            None => vec![SINGLE.into()],
        })
    }

    pub(in crate::store) fn fetch(
        &mut self,
        names: &[String],
        download: impl Fn(&str) -> Result<PathBuf, StoreError>,
    ) -> Result<(), StoreError> {
        for name in names {
            let file = self.0.get_mut(&name.to_lowercase()).ok_or_else(|| missing(name))?;
            file.path = Some(download(&file.name)?);
        }
        Ok(())
    }

    /// For a [`Self::remote`] checkpoint only.
    pub(in crate::store) fn delete_fetched(&self) {
        self.0.values().filter_map(|file| file.path.as_ref()).for_each(|path| _ = fs::remove_file(path));
    }

    /// The files on disk that an import reads.
    pub(in crate::store) fn paths(&self) -> Vec<&Path> {
        let names = [self.description_files(), self.weight_files().unwrap_or_default()].concat();
        names.iter().filter_map(|name| self.path(name).ok()).collect()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(&name.to_lowercase())
    }

    pub(super) fn path(&self, name: &str) -> Result<&Path, StoreError> {
        self.0.get(&name.to_lowercase()).and_then(|file| file.path.as_deref()).ok_or_else(|| missing(name))
    }

    /// With line ends as Python reads them, since a template's become part of every prompt.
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
