//! Our own cache. A model's folder appears and disappears by one rename, so readers need no lock.
//!
//! ```text
//! models/<org>/<repo>/<QUANT>/   manifest.json and the model's files
//! partial/<org>/<repo>/          downloads and imports in progress
//! locks/<org>/<repo>.lock        held by the process that changes the repository
//! ```
//!
//! For a repository whose name begins with a hub's host, `<org>` is `<host>+<org>`.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use fs4::{FileExt, TryLockError};

use super::{
    Cache, LocalModel, StoreError, Stored,
    error::At,
    folder::{children, grandchildren},
    manifest::{self, Manifest},
};

pub(crate) struct LocalStore(PathBuf);

impl LocalStore {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self(std::path::absolute(data_dir).unwrap_or_else(|_| data_dir.into()))
    }

    pub(crate) fn scan(&self, keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
        let kept = self.repositories("models").filter(|repository| keep(repository));
        kept.flat_map(|repository| self.read(&repository)).map(|(_, stored)| stored).collect()
    }

    /// Every repository that has a model, sound or not, or an unfinished download.
    pub(crate) fn all_repositories(&self) -> BTreeSet<String> {
        self.repositories("models").chain(self.repositories("partial")).collect()
    }

    fn repositories(&self, kind: &str) -> impl Iterator<Item = String> + use<> {
        grandchildren(&self.0.join(kind))
            .filter(|(_, dir)| dir.is_dir())
            .map(|(name, _)| name.replace('+', "/"))
    }

    /// The sound models of one repository.
    pub(crate) fn read(&self, repository: &str) -> Vec<(Manifest, Stored)> {
        let dirs =
            children(&self.dir("models", repository)).into_iter().filter(|(_, dir)| Manifest::exists(dir));
        let read = |(_, dir): (String, PathBuf)| {
            let manifest =
                Manifest::read(&dir).inspect_err(|error| tracing::warn!("left out: {error}")).ok()?;
            let path = dir.join(&manifest.files[0].name);
            let stored = Stored::new(&manifest.repository, &manifest.quant, Cache::Snapserve, path)?;
            let is_too_coarse = manifest.is_too_coarse();
            Some((manifest, Stored { is_too_coarse, ..stored }))
        };
        dirs.filter_map(read).collect()
    }

    /// The manifest of the model that is loaded from this file, if it is one of ours.
    pub(crate) fn manifest_of(&self, model: &Path) -> Option<Manifest> {
        let manifest = Manifest::read(model.parent()?).ok()?;
        let own =
            self.dir("models", &manifest.repository).join(&manifest.quant).join(&manifest.files[0].name);
        (own == model).then_some(manifest)
    }

    pub(crate) fn damage(&self, repository: &str, quant: Option<&str>) -> Option<StoreError> {
        let mut dirs = children(&self.dir("models", repository));
        dirs.retain(|(name, dir)| quant.is_none_or(|quant| quant == name) && Manifest::exists(dir));
        dirs.into_iter().find_map(|(_, dir)| Manifest::read(&dir).err())
    }

    /// Waits until no other process is changing the repository.
    pub(crate) fn lock(&self, repository: &str) -> Result<Locked, StoreError> {
        let path = self.dir("locks", repository).with_added_extension("lock");
        create_parent(&path)?;
        let lock = File::create(&path).at(&path)?;
        // On Windows, to lock a file that this handle has already locked would wait for ever.
        match FileExt::try_lock(&lock) {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                tracing::info!("waiting for another process that is changing {repository}");
                FileExt::lock(&lock).at(&path)?;
            }
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
        }
        let models = self.dir("models", repository);
        let partial = self.dir("partial", repository);
        Ok(Locked { repository: repository.into(), models, partial, _lock: lock })
    }

    fn dir(&self, kind: &str, repository: &str) -> PathBuf {
        let (org, name) = repository.rsplit_once('/').unwrap_or_default();
        self.0.join(kind).join(org.to_lowercase().replace('/', "+")).join(name.to_lowercase())
    }
}

/// The right to change one repository.
pub(crate) struct Locked {
    repository: String,
    models: PathBuf,
    partial: PathBuf,
    _lock: File,
}

impl Locked {
    /// Where downloads are kept, from one attempt to the next.
    pub(crate) fn downloads(&self) -> Result<PathBuf, StoreError> {
        let dir = self.partial.join("downloads");
        fs::create_dir_all(&dir).at(&dir).map(|()| dir)
    }

    /// Has `build` fill an empty folder and describe it, then makes that folder the stored model.
    pub(crate) fn publish(
        &self,
        quant: &str,
        build: impl FnOnce(&Path) -> Result<Manifest, StoreError>,
    ) -> Result<LocalModel, StoreError> {
        let staging = self.partial.join("staging");
        let target = self.models.join(quant);
        Manifest::refuse_newer(&target)?;
        remove_dir(&staging)?;
        fs::create_dir_all(&staging).at(&staging)?;
        let manifest = build(&staging).inspect_err(|_| _ = remove_dir(&staging))?;
        for entry in &manifest.files {
            let path = staging.join(&entry.name);
            File::options().write(true).open(&path).and_then(|file| file.sync_all()).at(&path)?;
        }
        manifest.write(&staging)?;
        self.discard(&target)?;
        create_parent(&target)?;
        fs::rename(&staging, &target).at(&target)?;
        LocalModel::at(format!("{}:{quant}", manifest.repository), target.join(&manifest.files[0].name))
    }

    /// Replaces a stored model's manifest, by one rename.
    pub(crate) fn rewrite(&self, manifest: &Manifest) -> Result<(), StoreError> {
        fs::create_dir_all(&self.partial).at(&self.partial)?;
        manifest.write(&self.partial)?;
        let target = self.models.join(&manifest.quant).join(manifest::FILE_NAME);
        fs::rename(self.partial.join(manifest::FILE_NAME), &target).at(&target)
    }

    /// Removes one quantisation, or all of them and the unfinished downloads. Says what went.
    pub(crate) fn remove(&self, quant: Option<&str>) -> Result<Vec<String>, StoreError> {
        let mut removed = Vec::new();
        for (name, dir) in children(&self.models) {
            if Manifest::exists(&dir) && quant.is_none_or(|quant| quant == name) {
                self.discard(&dir)?;
                removed.push(format!("{}:{name}", self.repository));
            }
        }
        if quant.is_none() && !children(&self.partial.join("downloads")).is_empty() {
            remove_dir(&self.partial)?;
            removed.push(format!("the unfinished downloads of {}", self.repository));
        }
        Ok(removed)
    }

    fn discard(&self, dir: &Path) -> Result<(), StoreError> {
        let trash = self.partial.join("trash");
        remove_dir(&trash)?;
        if dir.exists() {
            create_parent(&trash)?;
            fs::rename(dir, &trash).at(dir)?;
        }
        remove_dir(&trash)
    }
}

/// Clears away this repository's folders where they are empty.
impl Drop for Locked {
    fn drop(&mut self) {
        for dir in [&self.partial.join("downloads"), &self.partial, &self.models] {
            _ = fs::remove_dir(dir);
        }
    }
}

fn create_parent(path: &Path) -> Result<(), StoreError> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).at(parent))
}

fn remove_dir(dir: &Path) -> Result<(), StoreError> {
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.at(dir),
    }
}
