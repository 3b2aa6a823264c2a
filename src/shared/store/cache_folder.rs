//! A folder of files that can be made again, which keeps to a budget by removing those used longest ago.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use fs4::FileExt;
use sha2::{Digest, Sha256};

use super::digest::hex_digest;
use crate::shared::os;

/// The file that is being written.
pub(super) const UNFINISHED: &str = "unfinished";

/// A part of a file's name.
pub(super) fn short_digest(subject: impl std::fmt::Debug) -> String {
    hex_digest(Sha256::new_with_prefix(format!("{subject:?}")))[..16].into()
}

/// Notes that a file was of use, so that it is among the last to go.
pub(super) fn touch(path: &Path) {
    _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
}

/// A key is the beginning of a file's name.
pub(super) struct CacheFolder {
    pub dir: PathBuf,
    pub extension: &'static str,
}

impl CacheFolder {
    /// The files of a key, each with its size. The least recently used is first.
    pub(super) fn by_age(&self, key: &str) -> Vec<(PathBuf, u64)> {
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let own = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(key));
        let paths = own
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|end| end == self.extension));
        let mut found = Vec::from_iter(paths.filter_map(|path| Some((path.metadata().ok()?, path))));
        found.sort_by_key(|(metadata, _)| metadata.modified().ok());
        found.into_iter().map(|(metadata, path)| (path, metadata.len())).collect()
    }

    pub(super) fn remove(&self, key: &str) {
        for (path, _) in self.by_age(key) {
            _ = fs::remove_file(path);
        }
    }

    /// Locks the folder, and makes it if need be. With one writer at a time, all writers together keep to the budget.
    pub(super) fn lock(&self) -> io::Result<File> {
        os::create_private_dir(&self.dir)?;
        let lock = File::create(self.dir.join("lock"))?;
        FileExt::lock(&lock).map(|()| lock)
    }

    /// The folder must be [locked](Self::lock).
    pub(super) fn shrink_to(&self, room: u64) -> io::Result<()> {
        let mut held = 0;
        for (path, size) in self.by_age("").into_iter().rev() {
            held += size;
            if held > room {
                fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            }
        }
        Ok(())
    }

    /// The file appears whole or not at all. The folder must be [locked](Self::lock).
    pub(super) fn replace(
        &self,
        path: &Path,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        _ = fs::remove_file(self.dir.join(UNFINISHED));
        let mut file = tempfile::Builder::new().prefix(UNFINISHED).rand_bytes(0).tempfile_in(&self.dir)?;
        write(file.as_file_mut())?;
        Ok(file.persist(path).map(drop)?)
    }
}
