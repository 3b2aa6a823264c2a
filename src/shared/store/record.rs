//! A small versioned JSON file of something that can be measured again.

use std::{fs, io::Write, path::Path};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{StoreError, error::At};
use crate::shared::text_file;

fn json(path: &Path) -> Result<Value, StoreError> {
    text_file::read(path).at(path)?.parse().at(path)
}

/// `None` if it is missing, damaged or of another version.
pub(super) fn read<T: DeserializeOwned>(path: &Path, version: u64) -> Option<T> {
    let read = path.exists().then(|| json(path))?.and_then(|record| {
        (record["version"] == version).then(|| serde_json::from_value(record).at(path)).transpose()
    });
    read.inspect_err(|error| tracing::warn!("{error}; it is damaged, and will be measured again")).ok()?
}

/// Leaves alone what a later release stored.
pub(super) fn write(path: &Path, record: &Value) -> Result<(), StoreError> {
    if json(path).is_ok_and(|stored| stored["version"].as_u64() > record["version"].as_u64()) {
        return Ok(());
    }
    let dir = path.parent().expect("it was joined to one");
    fs::create_dir_all(dir).at(dir)?;
    let mut file = tempfile::NamedTempFile::new_in(dir).at(dir)?;
    file.write_all(format!("{record:#}\n").as_bytes()).at(dir)?;
    file.persist(path).map(drop).at(path)
}
