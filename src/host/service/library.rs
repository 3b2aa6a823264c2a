//! Pulls, loads, pins, unloads and deletes models, and tells the state of each.

use std::time::Duration;

use super::{core::Service, models::ModelSummary};
use crate::{
    host::{
        error::Error,
        patience::within,
        registry::{Listed, ModelChoice},
        scheduler::State,
        supervisor::EngineStatus,
    },
    shared::store::{Cache, Kind},
};

/// An engine that ends first writes its reused prompts to disk. An unload waits so long for that.
const UNLOAD_WAIT: Duration = Duration::from_secs(10);
const UNLOAD_POLL: Duration = Duration::from_millis(20);

/// A model or an adapter on this machine.
pub(crate) struct LibraryEntry {
    pub model: ModelSummary,
    /// `None` for one that the settings name.
    pub cache: Option<Cache>,
    pub kind: Option<Kind>,
    pub aliases: Vec<String>,
    /// Whether it answers a request that names no model.
    pub is_default: bool,
    pub is_pinned: bool,
    /// Those that have a process.
    pub engines: Vec<EngineStatus>,
}

impl Service {
    /// Downloads or imports a model from its hub, unless it is stored. The pull goes on if this is dropped, and
    /// is shared with any other that is for the same model.
    ///
    /// # Errors
    ///
    /// If the name is no hub's, the hub or the disk fails, or the pull is cancelled.
    pub async fn pull(&self, name: &str) -> Result<ModelSummary, Error> {
        Ok(ModelSummary::new(self.registry.catalog.pull(name)?.finish().await?, None))
    }

    /// Loads a model, so that its first request need not wait for that.
    ///
    /// # Errors
    ///
    /// If the model cannot be found or loaded, or the queue is full.
    pub async fn load(&self, model: &ModelChoice) -> Result<(), Error> {
        self.warm_up(&self.registry.plan(model).await?).await.map(drop)
    }

    /// Loads a model and keeps it loaded. It makes room only for a model that has no other way to fit, and is
    /// loaded again when that one goes.
    ///
    /// # Errors
    ///
    /// As for [`Self::load`].
    pub async fn pin(&self, model: &ModelChoice) -> Result<(), Error> {
        for engine in self.warm_up(&self.registry.plan(model).await?).await?.engines() {
            self.supervisor.set_pinned(engine, true);
        }
        Ok(())
    }

    /// Lets a pinned model be unloaded as any other is.
    ///
    /// # Errors
    ///
    /// If there is no such model.
    pub async fn unpin(&self, name: &str) -> Result<(), Error> {
        let path = self.registry.catalog.look_up(name).await?.file.path;
        for engine in self.supervisor.engines().await.iter().filter(|engine| engine.spec.path == path) {
            self.supervisor.set_pinned(engine.id, false);
        }
        Ok(())
    }

    /// Ends a model's workers, and so gives back their memory, once its requests have finished. It stays
    /// stored, and a later request loads it again.
    ///
    /// # Errors
    ///
    /// If there is no such model.
    pub async fn unload(&self, name: &str) -> Result<(), Error> {
        self.registry.close(&self.registry.catalog.look_up(name).await?);
        self.await_unloads().await;
        Ok(())
    }

    /// Deletes one quantisation from the store, or with none named a whole repository. Gives what was deleted.
    ///
    /// # Errors
    ///
    /// If it is not stored, belongs to another program, or is named in the settings.
    pub async fn delete(&self, name: &str) -> Result<Vec<String>, Error> {
        let removed = self.registry.catalog.remove(name).await?;
        self.registry.close_removed();
        self.await_unloads().await;
        Ok(removed)
    }

    /// So that the caller finds the memory free. An engine that still has requests is not waited for.
    async fn await_unloads(&self) {
        let is_unloading = |engine: &EngineStatus| engine.status.state == State::Unloading;
        let unloaded = async {
            while self.supervisor.engines().await.iter().any(is_unloading) {
                tokio::time::sleep(UNLOAD_POLL).await;
            }
        };
        within(UNLOAD_WAIT, unloaded).await;
    }

    pub(crate) async fn library(&self) -> Vec<LibraryEntry> {
        let catalog = &self.registry.catalog;
        let mut aliases = catalog.other_names().await;
        aliases.retain(|other| self.config.alias(&other.name).is_some());
        let default = async { catalog.look_up(&catalog.name(None)?).await }.await.ok();
        let listed = catalog.list().await;
        let mut engines = self.supervisor.engines().await;
        let mut entries = Vec::new();
        for Listed { file, cache, kind } in listed {
            let mut own = Vec::from_iter(engines.extract_if(.., |engine| engine.spec.path == file.path));
            let is_pinned = own.iter().any(|engine| engine.is_pinned);
            own.retain(|engine| engine.status.state != State::Unloaded);
            let aliases = aliases.iter().filter(|alias| alias.file.id == file.id);
            let context = self.registry.get(&file).map(|model| model.info.context);
            entries.push(LibraryEntry {
                aliases: aliases.map(|alias| alias.name.clone()).collect(),
                is_default: default.as_ref().is_some_and(|default| default.file.id == file.id),
                model: ModelSummary::new(file, context),
                cache,
                kind,
                is_pinned,
                engines: own,
            });
        }
        entries
    }
}
