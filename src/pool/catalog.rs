//! Maps the names in requests to files: the models named at start, then the store.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use anyhow::{Context, bail};

use super::{PoolError, child::Launcher};
use crate::{
    config::Config,
    device::{Choice, Choices},
    protocol::{Assignment, Target},
    store::{HubModel, LocalModel, Source, Store},
};

struct Named {
    /// As the user typed it.
    argument: String,
    /// What requests call it.
    name: String,
    source: Source,
    path: OnceLock<PathBuf>,
}

impl Named {
    fn new(argument: &str) -> anyhow::Result<Self> {
        let source = Source::parse(argument)?;
        Ok(Self {
            argument: argument.into(),
            name: source.served_name(argument),
            source,
            path: OnceLock::new(),
        })
    }

    fn file(&self) -> Result<LocalModel, PoolError> {
        let path = self.path.get().ok_or_else(|| PoolError::StillFetching(self.name.clone()))?;
        LocalModel::at(self.name.clone(), path.clone())
            .map_err(|error| PoolError::Load { model: self.name.clone(), cause: error.to_string() })
    }
}

pub(crate) struct Catalog {
    pub(super) choices: Choices,
    named: Vec<Named>,
    /// It is fetched at start, and not served.
    draft: Option<Named>,
    store: Arc<Store>,
    data_dir: PathBuf,
    machine: Target,
    auto_pull: bool,
    launcher: Launcher,
}

impl Catalog {
    pub(super) fn new(config: &Config, launcher: Launcher) -> anyhow::Result<Self> {
        let mut named: Vec<Named> = Vec::new();
        for argument in &config.models {
            let model = Named::new(argument)?;
            if let Some(other) = named.iter().find(|other| other.name.eq_ignore_ascii_case(&model.name)) {
                bail!("`{}` and `{argument}` would both be served as `{}`", other.argument, model.name);
            }
            named.push(model);
        }
        let choices = Choices::new(config)?;
        let draft =
            choices.server.drafting.model.as_deref().map(Named::new).transpose().context("`draft_model`")?;
        let store = Arc::new(Store::new(&config.data_dir));
        Ok(Self {
            choices,
            draft,
            named,
            store,
            data_dir: config.data_dir.clone(),
            machine: Target::of_machine(config),
            auto_pull: config.auto_pull,
            launcher,
        })
    }

    /// Fetches the models named at start, and gives their names.
    pub(super) async fn fetch_named(&self) -> Result<Vec<String>, PoolError> {
        let drafts = self.draft.iter().map(|draft| (draft, true));
        for (named, is_draft) in drafts.chain(self.named.iter().map(|named| (named, false))) {
            let target = Target { is_draft, ..self.machine.with(&self.choices.of(&named.name)) };
            _ = named.path.set(self.fetch(&named.argument, target).await?);
        }
        Ok(self.named.iter().map(|named| named.name.clone()).collect())
    }

    /// The model for a request that names none: the one named at start, if there is just one.
    pub(crate) fn only_model(&self) -> Option<&str> {
        if let [only] = &self.named[..] { Some(&only.name) } else { None }
    }

    /// The models named at start, then every other stored model.
    pub(crate) async fn list(&self) -> Vec<LocalModel> {
        let mut models: Vec<_> = self.named.iter().filter_map(|named| named.file().ok()).collect();
        let stored = self.read_store(Store::list).await.into_iter().filter(|stored| !stored.is_head);
        for stored in stored.map(|stored| stored.model) {
            if !models
                .iter()
                .any(|model| model.path == stored.path || model.id.eq_ignore_ascii_case(&stored.id))
            {
                models.push(stored);
            }
        }
        models
    }

    /// Looks a name up, without the network. It is never read as a path.
    pub(crate) async fn find(&self, name: &str) -> Result<LocalModel, PoolError> {
        self.find_for(name, self.machine.with(&self.choices.of(name))).await
    }

    async fn find_for(&self, name: &str, target: Target) -> Result<LocalModel, PoolError> {
        if let Some(named) = self.named.iter().find(|named| named.name.eq_ignore_ascii_case(name)) {
            return named.file();
        }
        let unknown = || PoolError::UnknownModel(name.into());
        let wanted = HubModel::parse(name).map_err(|_| unknown())?;
        let is_wanted = |named: &&Named| matches!(&named.source, Source::Hub(model) if wanted.covers(model));
        if let Some(named) = self.named.iter().find(is_wanted) {
            return named.file();
        }
        let found =
            self.read_store(move |store| store.find(&wanted, &target).ok_or_else(|| store.damage(&wanted)));
        found.await.map_err(|damage| {
            damage.map_or_else(unknown, |damage| PoolError::Damaged {
                model: name.into(),
                cause: damage.to_string(),
            })
        })
    }

    /// Like [`Self::find`], but downloads a missing model where the configuration allows it.
    pub(super) async fn resolve(&self, name: &str, choice: &Choice) -> Result<LocalModel, PoolError> {
        self.find_or_pull(name, choice, false).await
    }

    async fn find_or_pull(
        &self,
        name: &str,
        choice: &Choice,
        is_draft: bool,
    ) -> Result<LocalModel, PoolError> {
        let target = Target { is_draft, ..self.machine.with(&choice.clone().or(&self.choices.of(name))) };
        match (self.find_for(name, target.clone()).await, HubModel::parse(name)) {
            (Err(PoolError::UnknownModel(_) | PoolError::Damaged { .. }), Ok(model)) if self.auto_pull => {
                if choice.may_not_pull {
                    return Err(PoolError::MayNotPull(name.into()));
                }
                // As a URL, it cannot be taken for a folder that happens to have that name.
                self.fetch(&format!("hf.co/{model}"), target.clone()).await?;
                self.find_for(name, target).await
            }
            (found, _) => found,
        }
    }

    /// The server's draft model by either of its names, or any model that a request could name.
    pub(super) async fn resolve_draft(&self, name: &str, choice: &Choice) -> Result<LocalModel, PoolError> {
        match self
            .draft
            .as_ref()
            .filter(|draft| draft.argument == name || draft.name.eq_ignore_ascii_case(name))
        {
            Some(draft) => draft.file(),
            None => self.find_or_pull(name, choice, true).await,
        }
    }

    /// Whether a model is an import that lacks its sampling defaults and end tokens.
    pub(super) async fn lacks_defaults(&self, file: &LocalModel) -> bool {
        let path = file.path.clone();
        self.read_store(move |store| store.lacks_defaults(&path)).await
    }

    /// An import runs llama.cpp and takes much memory, so a child does it.
    async fn fetch(&self, model: &str, target: Target) -> Result<PathBuf, PoolError> {
        let assignment = Assignment::Fetch { data_dir: self.data_dir.clone(), model: model.into(), target };
        let fetched = async { self.launcher.start(&assignment).await?.answer().await? };
        fetched
            .await
            .map_err(|cause| PoolError::Fetch { model: model.trim_start_matches("hf.co/").into(), cause })
    }

    async fn read_store<T: Send + 'static>(&self, read: impl FnOnce(&Store) -> T + Send + 'static) -> T {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || read(&store)).await.expect("reading the store does not panic")
    }
}
