//! Names, lists, locks and replaces the files in the folder of saved sequences.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use fs4::FileExt;
use sha2::{Digest, Sha256};

use crate::shared::store::digest::hex_digest;

pub(super) const FOLDER: &str = "prefixes";
pub(super) const EXTENSION: &str = "kv";
/// The file that is being written.
pub(super) const UNFINISHED: &str = "unfinished";

pub(super) fn short_digest(subject: impl std::fmt::Debug) -> String {
    hex_digest(Sha256::new_with_prefix(format!("{subject:?}")))[..16].into()
}

pub(super) fn files<'a>(dir: &Path, key: &'a str) -> impl Iterator<Item = PathBuf> + use<'a> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let own = entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(key));
    own.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == EXTENSION))
}

/// Locks the folder. With one writer at a time, all writers together keep to the budget.
pub(super) fn lock(dir: &Path) -> io::Result<File> {
    let lock = File::create(dir.join("lock"))?;
    FileExt::lock(&lock).map(|()| lock)
}

/// The file appears whole or not at all. The folder must be [locked](lock).
pub(super) fn replace(path: &Path, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let dir = path.parent().expect("it is in a folder");
    _ = fs::remove_file(dir.join(UNFINISHED));
    let mut file = tempfile::Builder::new().prefix(UNFINISHED).rand_bytes(0).tempfile_in(dir)?;
    write(file.as_file_mut())?;
    Ok(file.persist(path).map(drop)?)
}

pub(super) fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}
