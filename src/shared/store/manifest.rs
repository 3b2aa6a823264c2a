//! `manifest.json`, which describes one stored model. A stored format: see docs/reference/file-formats.md.

use std::{fs::File, io::Write, path::Path};

use serde::{Deserialize, Serialize};

use super::{Defaults, StoreError, error::At, variant::base_name};
use crate::shared::text_file;

pub(crate) const FILE_NAME: &str = "manifest.json";
const VERSION: u32 = 1;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Manifest {
    pub version: u32,
    /// `org/repo`, in the hub's letter case.
    pub repository: String,
    pub quant: String,
    /// The hub's commit or the bundle's URL; of a folder or zip, a digest of its files' names, sizes and times.
    pub revision: String,
    /// The folder or zip that it was imported from, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// The path of its first file in the hub's repository, if that is in a folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hub_path: Option<String>,
    /// AI Hub's names for the chipset that a bundle was compiled for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub chipset: Vec<String>,
    /// The version of the importer that wrote its files, or 0 if they are as they were
    /// published. The first release left it out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub importer: Option<u32>,
    /// An import's sampling defaults and end tokens, once they are known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Defaults>,
    /// The files in the manifest's folder. The first is the one to load.
    pub files: Vec<Entry>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub name: String,
    pub size: u64,
    /// As the hub gave it, and checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
}

impl Manifest {
    /// It has no files yet.
    pub(crate) fn new(repository: &str, quant: &str, revision: &str) -> Self {
        Self {
            version: VERSION,
            repository: repository.into(),
            quant: quant.into(),
            revision: revision.into(),
            folder: None,
            hub_path: None,
            chipset: Vec::new(),
            importer: Some(0),
            defaults: None,
            files: Vec::new(),
        }
    }

    /// The version of the importer that wrote its files, or 0. The first importer's files are known by
    /// their names, and by having no digest from a hub.
    fn importer(&self) -> u32 {
        let Entry { name, sha256, .. } = &self.files[0];
        let is_named_as_import = *name == format!("{}-{}.gguf", base_name(&self.repository), self.quant);
        self.importer.unwrap_or((is_named_as_import && sha256.is_none()).into())
    }

    pub(crate) fn lacks_defaults(&self) -> bool {
        self.importer() > 0 && self.defaults.is_none()
    }

    /// Whether it is an import of a small model, at a precision that damages it.
    pub(crate) fn is_too_coarse(&self) -> bool {
        self.importer() > 0 && super::precision::is_too_coarse(&self.quant, self.files[0].size)
    }

    /// Whether that precision may be nobody's choice: the first importer took Q4_0 for every model.
    pub(crate) fn is_coarse_by_default(&self) -> bool {
        self.importer() == 1 && self.quant == "Q4_0" && self.is_too_coarse()
    }

    pub(crate) fn exists(dir: &Path) -> bool {
        dir.join(FILE_NAME).exists()
    }

    /// Reads the manifest, and checks that its files are there at their sizes.
    pub(crate) fn read(dir: &Path) -> Result<Self, StoreError> {
        Self::refuse_newer(dir)?;
        let path = dir.join(FILE_NAME);
        let manifest: Self = serde_json::from_str(&text_file::read(&path).at(&path)?).at(&path)?;
        if manifest.files.is_empty() {
            return Err("it lists no files").at(&path);
        }
        for entry in &manifest.files {
            let path = dir.join(&entry.name);
            let size = path.metadata().at(&path)?.len();
            if size != entry.size {
                return Err(format!("it has {size} bytes, and should have {}", entry.size)).at(&path);
            }
        }
        Ok(manifest)
    }

    /// What a later release stored must be neither misread nor replaced.
    pub(crate) fn refuse_newer(dir: &Path) -> Result<(), StoreError> {
        let path = dir.join(FILE_NAME);
        let json = text_file::read(&path).ok().and_then(|text| text.parse::<serde_json::Value>().ok());
        match json.and_then(|json| json["version"].as_u64()) {
            Some(version) if version > VERSION.into() => {
                Err(format!("format version {version} needs a later release of snapserve")).at(&path)
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn write(&self, dir: &Path) -> Result<(), StoreError> {
        let path = dir.join(FILE_NAME);
        let json = serde_json::to_string_pretty(self).at(&path)? + "\n";
        File::create(&path)
            .and_then(|mut file| file.write_all(json.as_bytes()).and(file.sync_all()))
            .at(&path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users have this on disk. Add a case for a new version, and never change this one.
    const VERSION_1: &str = r#"{"version": 1, "repository": "Org/Repo", "quant": "Q4_0", "revision": "abc",
        "files": [{"name": "m.gguf", "size": 4, "sha256": "00"}]}"#;

    fn read(manifest: &str, model: &str) -> Result<Manifest, String> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join(FILE_NAME), manifest).unwrap();
        std::fs::write(dir.path().join("m.gguf"), model).unwrap();
        Manifest::read(dir.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn version_1_opens_whole() {
        let manifest = read(VERSION_1, "GGUF").unwrap();
        assert_eq!(serde_json::json!(manifest), VERSION_1.parse::<serde_json::Value>().unwrap());
    }

    #[test]
    fn an_import_of_the_first_release_is_told_from_a_download() {
        let download = read(VERSION_1, "GGUF").unwrap();
        let import = Manifest {
            files: vec![Entry { name: "Repo-Q4_0.gguf".into(), size: 4, sha256: None }],
            ..download.clone()
        };
        assert_eq!([&download, &import].map(Manifest::lacks_defaults), [false, true]);
        assert_eq!([&download, &import].map(Manifest::is_coarse_by_default), [false, true]);
        assert!(!Manifest { importer: Some(2), ..import }.is_coarse_by_default());
    }

    #[test]
    fn a_later_version_and_a_cut_file_are_named() {
        assert!(read(r#"{"version": 2}"#, "GGUF").unwrap_err().contains("manifest.json: format version 2"));
        assert!(read(VERSION_1, "GG").unwrap_err().contains("m.gguf: it has 2 bytes"));
    }
}
