//! Where the saved sequences lie.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::shared::store::cache_folder::CacheFolder;

pub(super) const FOLDER: &str = "prefixes";
pub(super) const EXTENSION: &str = "kv";

pub(super) fn folder_at(dir: impl Into<PathBuf>) -> CacheFolder {
    CacheFolder { dir: dir.into(), extension: EXTENSION }
}

pub(super) fn folder(data_dir: &Path) -> CacheFolder {
    folder_at(data_dir.join(FOLDER))
}

pub(super) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}
