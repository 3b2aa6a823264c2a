//! Maps the ids of models to files: the models named at start, then the store. It also has models pulled and removed.

use std::sync::Arc;

use super::{
    adapters::{self, Declared},
    named::Named,
    pulls::{self, Pull, Pulls},
};
use crate::{
    host::{
        aside,
        error::{Error, RefusalKind},
        supervisor::Launcher,
    },
    shared::{
        config::{Config, ModelSettings},
        device::Target,
        ipc::Assignment,
        store::{Cache, HubModel, Kind, LocalModel, Source, Store, StoreError},
    },
};

/// A model or an adapter in the list of all that there are.
pub(crate) struct Listed {
    pub file: LocalModel,
    /// `None` for one that the settings name.
    pub cache: Option<Cache>,
    /// `None` if its file does not tell.
    pub kind: Option<Kind>,
}

pub(crate) struct Catalog {
    pub settings: ModelSettings,
    pub pulls: Pulls,
    named: Vec<Named>,
    /// The draft models that the settings name, which are not served.
    drafts: Vec<Named>,
    pub(super) adapters: Vec<Declared>,
    store: Arc<Store>,
    /// What any model must suit. Finding that out reads files, so it is done once.
    machine: Target,
    launcher: Launcher,
}

impl Catalog {
    pub(super) fn new(settings: ModelSettings, launcher: Launcher) -> Result<Self, String> {
        let server = &settings.server;
        if let Some(missing) = server.models_dirs.iter().find(|dir| !dir.is_dir()) {
            return Err(format!("`models_dir`: {} is not a folder", missing.display()));
        }
        let store = Store::new(&server.data_dir).with_folders(&server.models_dirs);
        let named: Vec<_> =
            server.models.iter().map(|model| Named::new(model, &store)).collect::<Result<_, _>>()?;
        let mut drafts: Vec<Named> = Vec::new();
        for argument in settings.all().filter_map(|config| config.draft_model()) {
            if drafts.iter().all(|draft| draft.argument != argument) {
                drafts.push(Named::new(argument, &store).map_err(|cause| format!("`draft_model`: {cause}"))?);
            }
        }
        let usual =
            usual_name(server, &named).map(|name| server.alias(name).map_or(name, |(_, model)| model));
        let adapters =
            adapters::declared(&settings, usual, &store).map_err(|cause| format!("`lora`: {cause}"))?;
        check_names(named.iter().chain(adapters.iter().map(|own| &own.adapter)), server)?;
        let (machine, pulls) = (server.target(&[]), Pulls::new(server.max_queue));
        Ok(Self { settings, pulls, named, drafts, adapters, store: store.into(), machine, launcher })
    }

    /// Fetches all that the settings name, and gives the names of the models that are served.
    pub(crate) async fn fetch_named(&self) -> Result<Vec<String>, Error> {
        let helpers = self.drafts.iter().chain(self.adapters.iter().map(|own| &own.adapter));
        for (named, is_draft) in
            helpers.map(|own| (own, true)).chain(self.named.iter().map(|own| (own, false)))
        {
            if named.source.is_some() {
                let target = Target { is_draft, ..self.target(self.settings.of(&named.name)) };
                let assignment = self.assignment(named.argument.clone(), target);
                _ = named.found.set(pulls::fetch(&self.launcher, &assignment, &named.argument, drop).await?);
            }
        }
        Ok(self.named.iter().map(|named| named.name.clone()).collect())
    }

    /// The name that a request gives, or else the default model's, or that of the only model named at start.
    pub(crate) fn name(&self, given: Option<&str>) -> Result<String, Error> {
        let name = given.filter(|name| !name.is_empty()).or(usual_name(&self.settings.server, &self.named));
        let required = || RefusalKind::Invalid.of("model", "is required; `GET /v1/models` lists the models");
        name.map(String::from).ok_or_else(required)
    }

    /// What the settings name, then every other stored model and adapter.
    pub(crate) async fn list(&self) -> Vec<Listed> {
        let files = self.files().await;
        let listed = |(file, cache)| Listed { kind: Kind::of(&file), file, cache };
        aside::compute(move || files.into_iter().map(listed).collect()).await
    }

    /// Like [`Self::list`], without the kinds, which take a read of each file's header.
    pub(super) async fn files(&self) -> Vec<(LocalModel, Option<Cache>)> {
        let named = self.named.iter().chain(self.adapters.iter().map(|own| &own.adapter));
        let named = Vec::from_iter(named.filter_map(|named| named.file().ok()));
        self.read_store(move |store| {
            let mut stored = store.list();
            stored.retain(|stored| {
                let is_same = |file: &LocalModel| {
                    file.path == stored.model.path && stored.cache != Cache::Ollama
                        || file.id.eq_ignore_ascii_case(&stored.model.id)
                };
                !stored.is_head && !named.iter().any(is_same)
            });
            let stored = stored.into_iter().map(|stored| (stored.model, Some(stored.cache)));
            named.into_iter().map(|file| (file, None)).chain(stored).collect()
        })
        .await
    }

    /// Looks an id up, without the network. It is never read as a path.
    pub(crate) async fn find(&self, id: &str) -> Result<LocalModel, Error> {
        self.find_for(id, self.target(self.settings.of(id))).await
    }

    async fn find_for(&self, id: &str, target: Target) -> Result<LocalModel, Error> {
        let wanted = HubModel::parse(id).ok();
        let is_called = |named: &&Named| {
            [&named.name, named.name.trim_end_matches(":latest")]
                .iter()
                .any(|name| name.eq_ignore_ascii_case(id))
        };
        let is_covered = |named: &&Named| matches!((&wanted, &named.source), (Some(wanted), Some(Source::Hub(model))) if wanted.covers(model));
        if let Some(named) = self.named.iter().find(is_called).or_else(|| self.named.iter().find(is_covered))
        {
            return named.file();
        }
        let id = id.to_owned();
        self.read_store(move |store| {
            let found = store.named(&id, &target).map(|stored| stored.model);
            found.ok_or_else(|| match wanted.and_then(|wanted| store.damage(&wanted)) {
                Some(damage) => Error::Damaged { model: id, cause: damage.to_string() },
                None => Error::UnknownModel(id),
            })
        })
        .await
    }

    /// Like [`Self::find`], for a model that is to run with these settings. It downloads a missing model
    /// if they allow that and the caller `may_pull`.
    pub(super) async fn find_or_pull(
        &self,
        id: &str,
        config: &Config,
        may_pull: bool,
    ) -> Result<LocalModel, Error> {
        self.find_or_pull_for(id, self.target(config), may_pull).await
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

    async fn find_or_pull_for(&self, id: &str, target: Target, may_pull: bool) -> Result<LocalModel, Error> {
        match (self.find_for(id, target.clone()).await, HubModel::parse(id)) {
            (Err(Error::UnknownModel(_) | Error::Damaged { .. }), Ok(model))
                if self.settings.server.auto_pull =>
            {
                if !may_pull {
                    return Err(Error::MayNotPull(id.into()));
                }
                self.join_pull(model, target)?.finish().await
            }
            (found, _) => found,
        }
    }

    /// Begins to pull a model from its hub, or joins the pull of it that is under way.
    pub(crate) fn pull(&self, name: &str) -> Result<Pull, Error> {
        let model = HubModel::parse(name).map_err(|error| RefusalKind::Invalid.worded("model", error))?;
        self.join_pull(model, self.target(self.settings.of(name)))
    }

    fn join_pull(&self, model: HubModel, target: Target) -> Result<Pull, Error> {
        // The target decides which of the repository's files are taken.
        let key = format!("{} {target:?}", model.url().to_lowercase());
        self.pulls.join(key, model.to_string(), &self.launcher, self.assignment(model.url(), target))
    }

    /// Removes what `snapserve rm` would, and gives the ids. What the settings name is refused.
    pub(crate) async fn remove(&self, name: &str) -> Result<Vec<String>, Error> {
        let named = self.named.iter().chain(&self.drafts).chain(self.adapters.iter().map(|own| &own.adapter));
        let in_use = Vec::from_iter(named.filter_map(|named| named.file().ok()));
        let name = name.to_owned();
        self.read_store(move |store| {
            let matching =
                Vec::from_iter(HubModel::parse(&name).iter().flat_map(|wanted| store.matching(wanted)));
            let is_meant = |file: &LocalModel| {
                file.id.eq_ignore_ascii_case(&name)
                    || matching.iter().any(|stored| stored.model.path == file.path)
            };
            if in_use.iter().any(is_meant) {
                let complaint =
                    format_args!("is `{name}`, which the server's settings name, so it cannot be deleted");
                return Err(RefusalKind::Invalid.of("model", complaint));
            }
            store.remove(&name).map_err(|error| match error {
                StoreError::NotStored(_) | StoreError::BadName { .. } => Error::UnknownModel(name),
                StoreError::Foreign { .. } => RefusalKind::Invalid.worded("model", error),
                _ => Error::CannotRemove { model: name, cause: error.to_string() },
            })
        })
        .await
    }

    fn target(&self, config: &Config) -> Target {
        Target { modules: config.modules(&self.launcher.installation().modules), ..self.machine.clone() }
    }

    /// Whether a model is an import that lacks its sampling defaults and end tokens.
    pub(super) async fn lacks_defaults(&self, file: &LocalModel) -> bool {
        let path = file.path.clone();
        self.read_store(move |store| store.lacks_defaults(&path)).await
    }

    fn assignment(&self, model: String, target: Target) -> Assignment {
        Assignment::Fetch { data_dir: self.settings.server.data_dir.clone(), model, target }
    }

    async fn read_store<T: Send + 'static>(&self, read: impl FnOnce(&Store) -> T + Send + 'static) -> T {
        let store = self.store.clone();
        aside::compute(move || read(&store)).await
    }
}

fn usual_name<'a>(config: &'a Config, named: &'a [Named]) -> Option<&'a str> {
    config.default_model().or(if let [only] = named { Some(&only.name) } else { None })
}

/// No two of the models, the adapters and the aliases in the settings may have one name.
fn check_names<'a>(named: impl Iterator<Item = &'a Named>, config: &'a Config) -> Result<(), String> {
    let named = named.map(|own| (own.name.as_str(), own.argument.as_str()));
    let all = Vec::from_iter(named.chain(config.aliases()));
    for (index, (name, argument)) in all.iter().enumerate() {
        if let Some((_, first)) = all[..index].iter().find(|(other, _)| other.eq_ignore_ascii_case(name)) {
            return Err(format!("`{first}` and `{argument}` would both be served as `{name}`"));
        }
    }
    Ok(())
}
