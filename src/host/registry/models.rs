//! Keeps the open models, and plans requests on them.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    time::SystemTime,
};

use bytesize::ByteSize;
use tokio::sync::OnceCell;

use super::{
    adapters,
    catalog::Catalog,
    choice::ModelChoice,
    drafting,
    lanes::Lanes,
    model::{EngineKey, Machine, Model},
    plan::Plan,
    resolve::Resolved,
    runtimes::{check_runtime, power_warning},
    upgrade,
    warnings::Warnings,
};
use crate::{
    host::{
        error::Error,
        scheduler::Route,
        supervisor::{Discovery, Launcher, Supervisor},
        telemetry::Metrics,
    },
    shared::{
        config::{Config, ModelSettings},
        device::{Cpu, Lane, LanePair, Runtime},
        store::LocalModel,
    },
};

pub(crate) struct Registry {
    pub catalog: Catalog,
    pub lanes: Lanes,
    open: Mutex<HashMap<SlotKey, Slot>>,
    machine: Machine,
    launcher: Launcher,
    supervisor: Supervisor,
    metrics: Arc<Metrics>,
    warnings: Warnings,
}

/// Two names for one file share their engines, unless one of them needs it loaded otherwise.
#[derive(Clone, PartialEq, Eq, Hash)]
struct SlotKey {
    path: PathBuf,
    projector: Option<PathBuf>,
    preset: Option<String>,
}

impl SlotKey {
    fn new(file: &LocalModel, preset: Option<String>) -> Self {
        Self { path: file.path.clone(), projector: file.extras.projector.clone(), preset }
    }
}

/// A model that is open, or that a request is opening.
#[derive(Clone)]
struct Slot {
    /// The times of its file and of its adapters'. With a file that was replaced, it is another model.
    modified: Vec<SystemTime>,
    model: Arc<OnceCell<Arc<Model>>>,
}

impl Registry {
    pub(crate) fn new(
        settings: ModelSettings,
        launcher: Launcher,
        supervisor: Supervisor,
        metrics: Arc<Metrics>,
        lock_dir: &Path,
    ) -> Result<Self, Error> {
        let discovery = Discovery::new(&settings.server, launcher.clone());
        Ok(Self {
            machine: Machine {
                cpu: Cpu::detect(),
                lock_dir: lock_dir.into(),
                has_modules: discovery.has_modules(),
            },
            catalog: Catalog::new(settings, launcher.clone()).map_err(Error::Setup)?,
            lanes: Lanes::new(discovery),
            open: Mutex::default(),
            launcher,
            supervisor,
            metrics,
            warnings: Warnings::default(),
        })
    }

    /// The CPU, with the server's number of threads.
    pub(crate) fn cpu(&self) -> Cpu {
        self.machine.cpu.clone().with_threads(self.catalog.settings.server.threads)
    }

    /// Checks the settings against the machine and the store, fetches the models that they name, and
    /// gives the names of those that are to be loaded.
    pub(crate) async fn start(&self) -> Result<Vec<String>, Error> {
        let settings = &self.catalog.settings;
        for config in settings.all() {
            self.lanes.encoder(config).await?;
        }
        let names = self.catalog.fetch_named().await?;
        upgrade::seal_prefixes(&self.catalog, &self.launcher).await;
        if names.is_empty() {
            self.lanes.check_server(&settings.server).await?;
        }
        let ids: Vec<String> = self.catalog.files().await.into_iter().map(|(file, _)| file.id).collect();
        for id in settings.unmatched(&ids) {
            tracing::warn!("there are settings for `{id}`, but no such model is stored");
        }
        let aliases = settings.server.aliases().map(|(alias, _)| alias);
        for name in Vec::from_iter(aliases.chain(settings.server.default_model())) {
            if let Err(error) = self.catalog.look_up(name).await {
                tracing::warn!("`{name}` cannot answer yet: {error}");
            }
        }
        Ok(names)
    }

    /// Finds and opens the model that a request names, and works out where it may run.
    pub(crate) async fn plan(&self, choice: &ModelChoice) -> Result<Plan, Error> {
        let resolved = self.catalog.resolve(choice).await?;
        let config = choice.over(&resolved.config)?;
        let mut warnings = check_runtime(&resolved.file, &config, choice)?;
        let model = self.open(&resolved).await?;
        let adapters = adapters::mix(&model.adapters, resolved.adapter.as_deref(), &choice.adapters)?;
        let Resolved { name, file: LocalModel { extras, .. }, .. } = resolved;

        let pairs = match model.file.runtime() {
            Runtime::Qairt => vec![LanePair::default()],
            Runtime::LlamaCpp => {
                let layers = config.ngl.and_then(|ngl| u32::try_from(ngl).ok());
                self.lanes
                    .pairs("compute", &config.compute(), layers.filter(|&ngl| ngl < model.info.layers))
                    .await?
            }
        };
        let drafting = drafting::plan(&model, &config, choice, &self.catalog, &self.launcher).await?;
        let threads = choice.benchmark.and_then(|benchmark| benchmark.threads);
        let encoder = self.encoder(&model, choice, &config).await?;
        warnings.extend(power_warning(&model, &config, pairs.iter().flatten().chain([&encoder])));
        let key = |lane: Lane| EngineKey {
            lane,
            encoder: encoder.clone(),
            draft_model: drafting.draft_model.clone(),
            threads,
        };
        let first_device = self.lanes.label(model.file.runtime(), &pairs[0][0]).await;
        let routes =
            self.routes(&model, pairs.into_iter().map(|pair| pair.map(key)).collect(), &mut warnings).await?;

        self.log_warnings(&model, &warnings);
        warnings.extend(drafting.warnings);
        let mut context = model.info.context;
        match choice.nctx {
            Some(nctx) if nctx > context => {
                warnings.push(format!("`nctx` is cut to the {context} tokens that the model is served with"));
            }
            Some(nctx) => context = nctx,
            None => {}
        }
        let metrics = self.metrics.engine(&model.file.id, &first_device);
        Ok(Plan {
            name,
            sampling: config.sampling().or(extras.sampling).or(model.info.sampling),
            system_prompt: config
                .system_prompt
                .clone()
                .or(extras.system_prompt)
                .filter(|text| !text.is_empty()),
            adapters,
            model,
            context,
            speculation: drafting.speculation,
            power_mode: config.power_mode(),
            think: config.think,
            routes,
            warnings,
            metrics,
        })
    }

    /// Where a GGUF model's projector runs. A bundle's encoder is compiled for the NPU, and has no lane.
    async fn encoder(&self, model: &Model, choice: &ModelChoice, config: &Config) -> Result<Lane, Error> {
        if model.file.runtime() == Runtime::Qairt || !matches!(model.info.projection, Some(Ok(_))) {
            Ok(Lane::default())
        } else if choice.encoder_compute().is_some() {
            Ok(self.lanes.pairs("vit_compute", &config.encoder_compute(), None).await?[0][0].clone())
        } else {
            self.lanes.encoder(config).await
        }
    }

    /// Logs each warning once. None may hold anything that a client chose.
    pub(crate) fn log_warnings(&self, model: &Model, warnings: &[String]) {
        for warning in warnings {
            self.warnings.log_once(format!("{}: {warning}", model.file.id));
        }
    }

    /// The model in this file, if it is open.
    pub(crate) fn get(&self, file: &LocalModel) -> Option<Arc<Model>> {
        self.get_by(&SlotKey::new(file, None), file)
    }

    /// The model that a name stands for, if it is open.
    pub(crate) fn get_resolved(&self, Resolved { file, preset, .. }: &Resolved) -> Option<Arc<Model>> {
        self.get_by(&SlotKey::new(file, preset.clone()), file)
    }

    fn get_by(&self, key: &SlotKey, file: &LocalModel) -> Option<Arc<Model>> {
        self.slots().get(key).filter(|slot| slot.modified[0] == file.modified)?.model.get().cloned()
    }

    /// Drops a model as soon as no request has a plan on it. The next request opens it anew. An alias that is
    /// loaded apart goes alone, and any other name takes all that use the file with it.
    pub(crate) fn close(&self, Resolved { file, preset, .. }: &Resolved) {
        self.slots().retain(|key, _| key.path != file.path || preset.is_some() && key.preset != *preset);
    }

    /// Drops the models whose files are gone.
    pub(crate) fn close_removed(&self) {
        self.slots().retain(|key, _| key.path.exists());
    }

    /// Opens the model the first time. If one of its files has been replaced, the old model is dropped.
    async fn open(&self, resolved: &Resolved) -> Result<Arc<Model>, Error> {
        let adapters = self.catalog.adapters_of(resolved)?;
        let modified =
            Vec::from_iter([&resolved.file].into_iter().chain(&adapters).map(|file| file.modified));
        let key = SlotKey::new(&resolved.file, resolved.preset.clone());
        let slot = {
            let mut slots = self.slots();
            if slots.get(&key).is_none_or(|slot| slot.modified != modified) {
                slots.insert(key.clone(), Slot { modified, model: Arc::default() });
            }
            slots[&key].clone()
        };
        let open = async || {
            let config = self.catalog.settings.under(key.preset.as_deref()).of(&resolved.file.id).clone();
            let file =
                LocalModel { id: key.preset.unwrap_or(resolved.file.id.clone()), ..resolved.file.clone() };
            if file.runtime() == Runtime::Qairt
                && let Some(cause) = self.lanes.discovery.genie().await.complaint()
            {
                return Err(Error::NoDevice { model: file.id, cause });
            }
            upgrade::amend(&file, &self.catalog, &self.launcher).await;
            Ok(Arc::new(Model::open(file, adapters, config, &self.launcher, self.supervisor.clone()).await?))
        };
        slot.model.get_or_try_init(open).await.cloned()
    }

    /// A route for each pair of engines, one to prefill and one to decode, that fit the memory budget.
    async fn routes(
        &self,
        model: &Model,
        pairs: Vec<[EngineKey; 2]>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Route>, Error> {
        let engine = async |key: &EngineKey| {
            let device = self.lanes.label(model.file.runtime(), &key.lane).await;
            model.engine(key.clone(), device, &self.machine).await
        };
        let mut routes = Vec::new();
        let mut too_large = None;
        for pair in &pairs {
            match pair.iter().find(|key| model.memory(key) > model.config.memory_budget()) {
                Some(key) => too_large = Some(key),
                None => {
                    routes.push(Route { prefill: engine(&pair[0]).await, decode: engine(&pair[1]).await })
                }
            }
        }
        if let Some(key) = too_large {
            let device = self.lanes.label(model.file.runtime(), &key.lane).await;
            let needed = ByteSize(model.memory(key));
            let cause =
                format!("on `{device}` it needs {needed}, which is over the memory budget; lower --nctx");
            if routes.is_empty() {
                return Err(Error::Load { model: model.file.id.clone(), cause });
            }
            warnings.push(format!("a device was passed over: {cause}"));
        }
        Ok(routes)
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<SlotKey, Slot>> {
        self.open.lock().expect("no panic under this lock")
    }
}
