//! Models on disk: finding and removing them, and the files that are kept beside them. All of it blocks.

pub(crate) mod bundle;
pub(crate) mod cache_file;
mod cache_folder;
mod calibration;
pub(crate) mod defaults;
pub(crate) mod digest;
pub(crate) mod error;
pub(crate) mod folder;
pub(crate) mod foreign;
pub(crate) mod header;
mod kind;
mod labels;
pub(crate) mod local_store;
pub(crate) mod manifest;
mod model;
mod models_dir;
mod ollama;
mod packed;
pub(crate) mod peft;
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
    kind::Kind,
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
    models_dirs: Vec<PathBuf>,
}

impl Store {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self {
            local_store: LocalStore::new(data_dir),
            foreign: Foreign::from_environment(),
            data_dir: data_dir.into(),
            models_dirs: Vec::new(),
        }
    }

    /// Adds the models in these folders.
    pub(crate) fn with_folders(self, folders: &[PathBuf]) -> Self {
        let absolute =
            |folder: &PathBuf| dunce::canonicalize(folder).or_else(|_| std::path::absolute(folder)).ok();
        Self { models_dirs: folders.iter().filter_map(absolute).collect(), ..self }
    }

    /// Every model, by id. Of two with one id, it has the one that [`Self::named`] gives.
    pub(crate) fn list(&self) -> Vec<Stored> {
        let all = &|_: &str| true;
        let mut models =
            [models_dir::scan(&self.models_dirs, all), self.scan(all), scan_ollama(all)].concat();
        models.retain(|stored| !stored.is_head || stored.cache == Cache::Snapserve);
        models.sort_by_key(|stored| (stored.model.id.to_lowercase(), stored.is_head));
        models.dedup_by_key(|stored| stored.model.id.to_lowercase());
        models
    }

    /// The model of this name: in a folder of the settings, or else in a repository, or else among Ollama's.
    pub(crate) fn named(&self, name: &str, target: &Target) -> Option<Stored> {
        let in_folder =
            models_dir::scan(&self.models_dirs, &|id| id.to_lowercase() == name.to_lowercase()).pop();
        let is_ollamas =
            |id: &str| [id, id.trim_end_matches(":latest")].iter().any(|id| id.eq_ignore_ascii_case(name));
        in_folder
            .or_else(|| self.best(&HubModel::parse(name).ok()?, target))
            .or_else(|| scan_ollama(&is_ollamas).into_iter().next())
    }

    /// Every quantisation that this name covers. The one that it [names](Self::named) is first.
    pub(crate) fn all_named(&self, name: &str, target: &Target) -> Vec<Stored> {
        let mut models = Vec::from_iter(self.named(name, target));
        let mut others =
            Vec::from_iter(HubModel::parse(name).iter().flat_map(|wanted| self.matching(wanted)));
        others.sort_by_key(|stored| stored.rank(target));
        for other in others {
            if models.iter().all(|model| !model.model.id.eq_ignore_ascii_case(&other.model.id)) {
                models.push(other);
            }
        }
        models
    }

    /// The stored model that `wanted` names, or the best for the target if it names no quantisation.
    pub(crate) fn find(&self, wanted: &HubModel, target: &Target) -> Option<LocalModel> {
        self.best(wanted, target).map(|stored| stored.model)
    }

    fn best(&self, wanted: &HubModel, target: &Target) -> Option<Stored> {
        let takes_a_head = target.is_draft || wanted.file.is_some();
        let usable = self.matching(wanted).filter(|stored| takes_a_head || !stored.is_head);
        let is_inexact = |stored: &Stored| wanted.quant.as_ref().is_some_and(|quant| *quant != stored.quant);
        usable.min_by_key(|stored| (is_inexact(stored), stored.rank(target)))
    }

    /// Whether a model is the one in this file of its repository.
    pub(crate) fn is_file(&self, model: &Path, file: &str) -> bool {
        let hub_path = self.local_store.manifest_of(model).map(|manifest| manifest.hub_path);
        match hub_path {
            Some(Some(path)) => path == file,
            Some(None) => model.ends_with(variant::base_name(file)),
            None => model.ends_with(file),
        }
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
    pub(crate) fn remove(&self, name: &str) -> Result<Vec<String>, StoreError> {
        let foreign = |Stored { cache, model, .. }| StoreError::Foreign {
            id: model.id,
            cache: cache.name(),
            path: model.path,
        };
        let named = || self.named(name, &Target { is_draft: true, ..Target::default() });
        if let Some(stored) = named().filter(|stored| !stored.cache.has_repositories()) {
            return Err(foreign(stored));
        }
        let wanted = &HubModel::parse(name)?;
        let matching = Vec::from_iter(self.matching(wanted));
        // With no plain form stored, a quantisation names the dynamic one, as it did when that was pulled.
        // `DEFAULT` finds any untagged file to serve, but removes only the one of that name.
        let is_named =
            |quant: &str| wanted.quant.as_ref().is_none_or(|named| variant::answers_to(quant, named));
        let own = matching.iter().filter(|stored| {
            stored.cache == Cache::Snapserve && (wanted.file.is_some() || is_named(&stored.quant))
        });
        let nearest = own.map(|stored| stored.quant.as_str()).min_by_key(|quant| quant.len());
        let quant = wanted.quant.as_deref().map(|quant| nearest.unwrap_or(quant));
        let absent = || {
            named()
                .filter(|stored| stored.cache != Cache::Snapserve)
                .map_or_else(|| StoreError::NotStored(wanted.to_string()), foreign)
        };
        // Another file may be stored under the quantisation that this one's name gives.
        if wanted.file.is_some() && nearest.is_none() {
            return Err(absent());
        }
        let removed = self.local_store.lock(&wanted.repository)?.remove(quant)?;
        let paths = Vec::from_iter(matching.into_iter().map(|stored| stored.model.path));
        for path in paths.iter().filter(|path| !path.exists()) {
            prefixes::forget(&self.data_dir, path);
            packed::forget(&self.data_dir, path);
        }
        if removed.is_empty() { Err(absent()) } else { Ok(removed) }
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

    pub(crate) fn matching(&self, wanted: &HubModel) -> impl Iterator<Item = Stored> {
        let models = self.scan(&|repository| repository.eq_ignore_ascii_case(&wanted.repository));
        models.into_iter().filter(|stored| match (&wanted.file, wanted.quant.as_deref()) {
            (Some(file), _) => self.is_file(&stored.model.path, file),
            (None, Some(variant::UNTAGGED)) => variant::tag_of(&stored.quant).is_none(),
            (None, quant) => quant.is_none_or(|quant| variant::answers_to(&stored.quant, quant)),
        })
    }

    fn scan(&self, keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
        [self.local_store.scan(keep), self.foreign.scan(keep)].concat()
    }
}

fn scan_ollama(keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
    ollama::folders().iter().flat_map(|folder| ollama::scan(folder, keep)).collect()
}
