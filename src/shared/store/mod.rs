//! Models on disk: finding and removing them, and the files that are kept beside them. All of it blocks.

pub(crate) mod bundle;
mod cache_folder;
mod calibration;
pub(crate) mod defaults;
pub(crate) mod digest;
pub(crate) mod error;
pub(crate) mod folder;
pub(crate) mod foreign;
pub(crate) mod header;
pub(crate) mod local_store;
pub(crate) mod manifest;
mod model;
mod packed;
pub(crate) mod precision;
mod prefixes;
pub(crate) mod projector;
mod record;
mod reports;
pub(crate) mod role;
pub(crate) mod source;
mod tuning;
pub(crate) mod variant;

use std::path::{Path, PathBuf};

pub(crate) use self::{
    bundle::Bundle,
    calibration::Calibration,
    defaults::Defaults,
    error::StoreError,
    model::{Cache, LocalModel, Stored, defaults_of_gguf, runtime_of},
    prefixes::{PlainFile, SealedFile, Sealing, Segment},
    projector::projector_of,
    reports::Reports,
    role::is_draft_head,
    source::{HubModel, Origin, Source},
    tuning::{read_tuning, tuning_file, write_tuning},
};
use self::{foreign::Foreign, local_store::LocalStore};
use crate::shared::device::Target;

pub(crate) struct Store {
    pub local_store: LocalStore,
    pub foreign: Foreign,
    data_dir: PathBuf,
}

impl Store {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self {
            local_store: LocalStore::new(data_dir),
            foreign: Foreign::from_environment(),
            data_dir: data_dir.into(),
        }
    }

    /// Every model, by id. Of two copies, the one in our own cache.
    pub(crate) fn list(&self) -> Vec<Stored> {
        let mut models = self.scan(&|_| true);
        models.retain(|stored| !stored.is_head || stored.cache == Cache::Snapserve);
        models.sort_by_key(|stored| (stored.model.id.to_lowercase(), stored.is_head));
        models.dedup_by_key(|stored| stored.model.id.to_lowercase());
        models
    }

    /// The stored model that `wanted` names, or the best for the target if it names no quantisation.
    pub(crate) fn find(&self, wanted: &HubModel, target: &Target) -> Option<LocalModel> {
        let takes_a_head = target.is_draft || wanted.file.is_some();
        let usable = self.matching(wanted).filter(|stored| takes_a_head || !stored.is_head);
        let is_inexact = |stored: &Stored| wanted.quant.as_ref().is_some_and(|quant| *quant != stored.quant);
        usable.min_by_key(|stored| (is_inexact(stored), stored.rank(target))).map(|stored| stored.model)
    }

    /// Whether the model at this path is a stored import that [`Assignment::Amend`](crate::shared::ipc::Assignment::Amend) has work to do for.
    pub(crate) fn lacks_defaults(&self, model: &Path) -> bool {
        self.local_store.manifest_of(model).is_some_and(|manifest| manifest.lacks_defaults())
    }

    /// What is wrong with a model that is in our own cache, and is left out.
    pub(crate) fn damage(&self, wanted: &HubModel) -> Option<StoreError> {
        self.local_store.damage(&wanted.repository, wanted.quant.as_deref())
    }

    /// Removes one quantisation, or a whole repository with its unfinished downloads, and the
    /// sequences and packed weights that were saved for it. Gives the ids removed.
    pub(crate) fn remove(&self, wanted: &HubModel) -> Result<Vec<String>, StoreError> {
        let matching = Vec::from_iter(self.matching(wanted));
        // With no plain form stored, a quantisation names the dynamic one, as it did when that was pulled.
        let own = matching.iter().filter(|stored| stored.cache == Cache::Snapserve);
        let nearest = own.map(|stored| stored.quant.as_str()).min_by_key(|quant| quant.len());
        let quant = wanted.quant.as_deref().map(|quant| nearest.unwrap_or(quant));
        let removed = self.local_store.lock(&wanted.repository)?.remove(quant)?;
        let paths = Vec::from_iter(matching.into_iter().map(|stored| stored.model.path));
        for path in paths.iter().filter(|path| !path.exists()) {
            prefixes::forget(&self.data_dir, path);
            packed::forget(&self.data_dir, path);
        }
        match self.matching(wanted).next() {
            _ if !removed.is_empty() => Ok(removed),
            Some(Stored { cache, model, .. }) => {
                Err(StoreError::Foreign { id: model.id, cache: cache.name(), path: model.path })
            }
            None => Err(StoreError::NotStored(wanted.to_string())),
        }
    }

    /// Removes every model and unfinished download in our own cache, and all saved sequences and packed
    /// weights. Gives what was removed.
    pub(crate) fn clean(&self) -> Result<Vec<String>, StoreError> {
        let mut removed = Vec::new();
        for repository in self.local_store.all_repositories() {
            removed.extend(self.local_store.lock(&repository)?.remove(None)?);
        }
        prefixes::forget_all(&self.data_dir);
        packed::forget_all(&self.data_dir);
        Ok(removed)
    }

    fn matching(&self, wanted: &HubModel) -> impl Iterator<Item = Stored> {
        let models = self.scan(&|repository| repository.eq_ignore_ascii_case(&wanted.repository));
        models.into_iter().filter(|stored| {
            wanted.quant.as_ref().is_none_or(|quant| variant::answers_to(&stored.quant, quant))
        })
    }

    fn scan(&self, keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
        [self.local_store.scan(keep), self.foreign.scan(keep)].concat()
    }
}
