//! Maps the names in requests to files: the models named at start, then the store.

use std::{
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use super::pulls::Pulls;
use crate::{
    host::{
        aside,
        error::{Error, RefusalKind},
        supervisor::Launcher,
    },
    shared::{
        config::{Config, ModelSettings},
        device::Target,
        ipc::{Assignment, Blame},
        store::{HubModel, LocalModel, Source, Store},
    },
};

/// A model that the settings name. It is fetched at start.
struct Named {
    /// As the user typed it.
    argument: String,
    /// What requests call it.
    name: String,
    source: Source,
    path: OnceLock<PathBuf>,
}

impl Named {
    fn new(argument: &str) -> Result<Self, Error> {
        let source = Source::parse(argument).map_err(|error| Error::Setup(error.to_string()))?;
        Ok(Self {
            argument: argument.into(),
            name: source.served_name(argument),
            source,
            path: OnceLock::new(),
        })
    }

    fn file(&self) -> Result<LocalModel, Error> {
        let path = self.path.get().ok_or_else(|| Error::StillFetching(self.name.clone()))?;
        LocalModel::at(self.name.clone(), path.clone())
            .map_err(|error| Error::Load { model: self.name.clone(), cause: error.to_string() })
    }
}

pub(crate) struct Catalog {
    pub settings: ModelSettings,
    named: Vec<Named>,
    /// The draft models that the settings name, which are not served.
    drafts: Vec<Named>,
    store: Arc<Store>,
    /// What any model must suit. Finding that out reads files, so it is done once.
    machine: Target,
    launcher: Launcher,
    pulls: Pulls,
}

impl Catalog {
    pub(super) fn new(settings: ModelSettings, launcher: Launcher) -> Result<Self, Error> {
        let mut named: Vec<Named> = Vec::new();
        for argument in &settings.server.models {
            let model = Named::new(argument)?;
            if let Some(other) = named.iter().find(|other| other.name.eq_ignore_ascii_case(&model.name)) {
                let first = &other.argument;
                let name = &model.name;
                return Err(Error::Setup(format!(
                    "`{first}` and `{argument}` would both be served as `{name}`"
                )));
            }
            named.push(model);
        }
        let mut drafts: Vec<Named> = Vec::new();
        for argument in settings.all().filter_map(|config| config.draft_model()) {
            if drafts.iter().all(|draft| draft.argument != argument) {
                drafts.push(
                    Named::new(argument).map_err(|error| Error::Setup(format!("`draft_model`: {error}")))?,
                );
            }
        }
        let store = Arc::new(Store::new(&settings.server.data_dir));
        let machine = settings.server.target(&[]);
        let pulls = Pulls::new(settings.server.max_queue);
        Ok(Self { settings, machine, named, drafts, store, launcher, pulls })
    }

    /// Fetches the models that the settings name, and gives the names of those that are served.
    pub(crate) async fn fetch_named(&self) -> Result<Vec<String>, Error> {
        let drafts = self.drafts.iter().map(|draft| (draft, true));
        for (named, is_draft) in drafts.chain(self.named.iter().map(|named| (named, false))) {
            let target = Target { is_draft, ..self.target(self.settings.of(&named.name)) };
            _ = named.path.set(self.fetch(&named.argument, &named.argument, target).await?);
        }
        Ok(self.named.iter().map(|named| named.name.clone()).collect())
    }

    /// The name that a request gives, or else that of the only model named at start.
    pub(crate) fn name(&self, given: Option<&str>) -> Result<String, Error> {
        match (given, &self.named[..]) {
            (Some(name), _) if !name.is_empty() => Ok(name.into()),
            (_, [only]) => Ok(only.name.clone()),
            _ => Err(RefusalKind::Invalid.of("model", "is required; `GET /v1/models` lists the models")),
        }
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
    pub(crate) async fn find(&self, name: &str) -> Result<LocalModel, Error> {
        self.find_for(name, self.target(self.settings.of(name))).await
    }

    async fn find_for(&self, name: &str, target: Target) -> Result<LocalModel, Error> {
        if let Some(named) = self.named.iter().find(|named| named.name.eq_ignore_ascii_case(name)) {
            return named.file();
        }
        let unknown = || Error::UnknownModel(name.into());
        let wanted = HubModel::parse(name).map_err(|_| unknown())?;
        let is_wanted = |named: &&Named| matches!(&named.source, Source::Hub(model) if wanted.covers(model));
        if let Some(named) = self.named.iter().find(is_wanted) {
            return named.file();
        }
        let found =
            self.read_store(move |store| store.find(&wanted, &target).ok_or_else(|| store.damage(&wanted)));
        found.await.map_err(|damage| {
            damage.map_or_else(unknown, |damage| Error::Damaged {
                model: name.into(),
                cause: damage.to_string(),
            })
        })
    }

    /// Like [`Self::find`], for a model that is to run with these settings. It downloads a missing model
    /// if they allow that and the caller `may_pull`.
    pub(super) async fn find_or_pull(
        &self,
        name: &str,
        config: &Config,
        may_pull: bool,
    ) -> Result<LocalModel, Error> {
        self.find_or_pull_for(name, self.target(config), may_pull).await
    }

    /// A draft model that the settings name, by either of its names, or any model that a request could name.
    pub(super) async fn find_draft(
        &self,
        name: &str,
        config: &Config,
        may_pull: bool,
    ) -> Result<LocalModel, Error> {
        match self.drafts.iter().find(|draft| draft.argument == name || draft.name.eq_ignore_ascii_case(name))
        {
            Some(draft) => draft.file(),
            None => {
                self.find_or_pull_for(name, Target { is_draft: true, ..self.target(config) }, may_pull).await
            }
        }
    }

    async fn find_or_pull_for(
        &self,
        name: &str,
        target: Target,
        may_pull: bool,
    ) -> Result<LocalModel, Error> {
        match (self.find_for(name, target.clone()).await, HubModel::parse(name)) {
            (Err(Error::UnknownModel(_) | Error::Damaged { .. }), Ok(model))
                if self.settings.server.auto_pull =>
            {
                if !may_pull {
                    return Err(Error::MayNotPull(name.into()));
                }
                let pull = self.fetch(&model.url(), &model.to_string(), target.clone());
                // The target decides which of the repository's files are taken.
                let key = format!("{} {target:?}", model.url().to_lowercase());
                self.pulls.join(key, async { pull.await.map(drop) }).await?;
                self.find_for(name, target).await
            }
            (found, _) => found,
        }
    }

    fn target(&self, config: &Config) -> Target {
        Target { modules: config.modules(&self.launcher.installation().modules), ..self.machine.clone() }
    }

    /// Whether a model is an import that lacks its sampling defaults and end tokens.
    pub(super) async fn lacks_defaults(&self, file: &LocalModel) -> bool {
        let path = file.path.clone();
        self.read_store(move |store| store.lacks_defaults(&path)).await
    }

    /// An import runs llama.cpp and takes much memory, so a child does it. An error calls the model `name`.
    fn fetch(
        &self,
        model: &str,
        name: &str,
        target: Target,
    ) -> impl Future<Output = Result<PathBuf, Error>> + use<> {
        let assignment = Assignment::Fetch {
            data_dir: self.settings.server.data_dir.clone(),
            model: model.into(),
            target,
        };
        let (launcher, model) = (self.launcher.clone(), name.to_owned());
        async move {
            let answer = launcher.run::<Result<PathBuf, (Blame, String)>>(&assignment).await;
            answer.unwrap_or_else(|cause| Err((Blame::Machine, cause))).map_err(
                |(blame, cause)| match blame {
                    Blame::Name => Error::Fetch { model, cause },
                    Blame::Hub => Error::HubFailed { model, cause },
                    Blame::Machine => Error::CannotStore { model, cause },
                },
            )
        }
    }

    async fn read_store<T: Send + 'static>(&self, read: impl FnOnce(&Store) -> T + Send + 'static) -> T {
        let store = self.store.clone();
        aside::compute(move || read(&store)).await
    }
}
