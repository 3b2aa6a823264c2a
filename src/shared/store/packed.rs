//! Copies of models' weights in the layout of our kernels, a file each.
//! A stored format: see docs/reference/file-formats.md.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use super::{
    LocalModel,
    cache_folder::{CacheFolder, short_digest, touch},
};
use crate::shared::ipc::PackedCopies;

/// It is part of a file's name, so no release opens a file of another version.
const VERSION: u32 = 1;
/// A copy is a convenience, and must leave this much of the disk to everything else.
const SPARE_DISK: u64 = 2 << 30;

fn folder(data_dir: &Path) -> CacheFolder {
    CacheFolder { dir: data_dir.join("packed"), extension: "weights" }
}

/// Removes the copies of the model at this path.
pub(super) fn forget(data_dir: &Path, model: &Path) {
    folder(data_dir).remove(&short_digest(model));
}

pub(super) fn forget_all(data_dir: &Path) {
    folder(data_dir).remove("");
}

/// One copy, which may not exist yet.
pub(crate) struct PackedCopy<'a> {
    copies: &'a PackedCopies,
    /// What the names of all copies of the same weights begin with.
    key: String,
    path: PathBuf,
    bytes: u64,
}

impl PackedCopies {
    pub(crate) fn new(data_dir: &Path, budget: u64, model: &LocalModel) -> Self {
        let edition = short_digest((model.size, model.modified));
        Self { data_dir: data_dir.into(), budget, model: model.path.clone(), edition }
    }

    /// The copy of so many bytes that has this layout.
    pub(crate) fn copy(&self, layout: &str, bytes: u64) -> io::Result<PackedCopy<'_>> {
        let key = format!("{}-{}", short_digest(&self.model), short_digest((&self.edition, self.sample()?)));
        let folder = folder(&self.data_dir);
        let path = folder.dir.join(format!("{key}-{}.v{VERSION}.{}", short_digest(layout), folder.extension));
        Ok(PackedCopy { copies: self, key, path, bytes })
    }

    /// Bytes from all over the model's file. Where times are fixed, as in some container images, only
    /// these tell a model from another of the same shape.
    fn sample(&self) -> io::Result<Vec<u8>> {
        const PLACES: u64 = 64;
        let mut file = File::open(&self.model)?;
        let size = file.metadata()?.len();
        let mut sample = Vec::new();
        for place in 0..PLACES {
            file.seek(SeekFrom::Start(size / PLACES * place))?;
            (&file).take(256).read_to_end(&mut sample)?;
        }
        Ok(sample)
    }
}

impl PackedCopy<'_> {
    /// `None` if it is missing, or has been cut short.
    pub(crate) fn open(&self) -> Option<File> {
        touch(&self.path);
        File::open(&self.path)
            .ok()
            .filter(|file| file.metadata().is_ok_and(|metadata| metadata.len() == self.bytes))
    }

    /// First removes the copies of the model's earlier weights, and then those used longest ago until this one fits.
    pub(crate) fn write(&self, write: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let Some(room) = self.copies.budget.checked_sub(self.bytes) else {
            return Err(io::Error::other("they are larger than --packed-disk"));
        };
        let folder = folder(&self.copies.data_dir);
        let _lock = folder.lock()?;
        if self.open().is_some() {
            return Ok(());
        }
        let current = folder.by_age(&self.key);
        for (path, _) in
            folder.by_age(&short_digest(&self.copies.model)).iter().filter(|file| !current.contains(file))
        {
            _ = std::fs::remove_file(path);
        }
        folder.shrink_to(room)?;
        if fs4::available_space(&folder.dir)? < self.bytes + SPARE_DISK {
            return Err(io::Error::other("the disk is nearly full"));
        }
        // Nothing checks a copy's bytes when it is read, so they must be on the disk before it has its name.
        folder.replace(&self.path, |file| write(file).and_then(|()| file.sync_all()))
    }
}
