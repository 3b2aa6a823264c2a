//! A small versioned JSON file of something that can be measured again.

use std::{fs, io::Write, path::Path};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{StoreError, error::At};
use crate::text_file;

fn json(path: &Path) -> Option<Value> {
    text_file::read(path).ok()?.parse().ok()
}

/// `None` if it is missing, damaged or of another version.
pub(super) fn read<T: DeserializeOwned>(path: &Path, version: u64) -> Option<T> {
    let text = path.exists().then(|| text_file::read(path))?;
    let read = || {
        let record: Value = text.at(path)?.parse().at(path)?;
        (record["version"] == version).then(|| serde_json::from_value(record).at(path)).transpose()
    };
    read().inspect_err(|error| tracing::warn!("{error}; it is damaged, and will be measured again")).ok()?
}

/// Leaves alone what a later release stored.
pub(super) fn write(path: &Path, record: &Value) -> Result<(), StoreError> {
    if json(path).is_some_and(|stored| stored["version"].as_u64() > record["version"].as_u64()) {
        return Ok(());
    }
    let dir = path.parent().expect("it was joined to one");
    fs::create_dir_all(dir).at(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir).at(dir)?;
    file.write_all(format!("{record:#}\n").as_bytes()).at(dir)?;
    file.persist(path).map(drop).at(path)
}
