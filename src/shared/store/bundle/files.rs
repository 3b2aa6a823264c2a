//! Finds the files that a bundle's configurations name.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::shared::{
    store::{StoreError, error::At, variant::base_name},
    text_file,
};

pub(super) const METADATA: &str = "metadata.json";

/// Where a configuration names single files.
const FILES: [&str; 5] = [
    "/tokenizer/path",
    "/engine/backend/extensions",
    "/embedding/lut-path",
    "/perlayer-embedding/lut-path",
    "/lut/lut-path",
];
const BINARIES: &str = "/engine/model/binary/ctx-bins";

pub(crate) fn read_json(path: &Path) -> Result<Value, StoreError> {
    text_file::read(path).at(path)?.parse::<Value>().at(path)
}

/// Stored bundles are flat, though a configuration may still have the folders of its export.
pub(super) fn locate(dir: &Path, name: &str) -> Result<PathBuf, StoreError> {
    let path = dir.join(base_name(name));
    if path.is_file() { Ok(path) } else { Err("the bundle names this file, and it is missing").at(&path) }
}

/// Genie is given only a configuration's text, so its paths must be absolute. Gives its context binaries.
pub(super) fn make_absolute(config: &mut Value, dir: &Path) -> Result<Vec<PathBuf>, StoreError> {
    let replace = |name: &mut Value| {
        locate(dir, name.as_str().unwrap_or_default()).inspect(|path| *name = json!(path.to_string_lossy()))
    };
    for pointer in FILES {
        config.pointer_mut(pointer).filter(|name| **name != "").map(replace).transpose()?;
    }
    config.pointer_mut(BINARIES).and_then(Value::as_array_mut).into_iter().flatten().map(replace).collect()
}
