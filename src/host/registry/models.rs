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
    catalog::Catalog,
    choice::ModelChoice,
    drafting,
    lanes::Lanes,
    model::{EngineKey, Machine, Model},
    plan::Plan,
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
    /// By path, so that two names for one file share their engines.
    open: Mutex<HashMap<PathBuf, Slot>>,
    machine: Machine,
    launcher: Launcher,
    supervisor: Supervisor,
    metrics: Arc<Metrics>,
    warnings: Warnings,
}

/// A model that is open, or that a request is opening.
#[derive(Clone)]
struct Slot {
    /// The time of its file. A file that was replaced is another model.
    modified: SystemTime,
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
            catalog: Catalog::new(settings, launcher.clone())?,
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
        let ids: Vec<String> = self.catalog.list().await.into_iter().map(|file| file.id).collect();
        for id in settings.unmatched(&ids) {
            tracing::warn!("there are settings for `{id}`, but no such model is stored");
        }
        Ok(names)
    }

    /// Finds and opens the model that a request names, and works out where it may run.
    pub(crate) async fn plan(&self, choice: &ModelChoice) -> Result<Plan, Error> {
        let settings = &self.catalog.settings;
        let name = self.catalog.name(choice.id.as_deref())?;
        let file = self
            .catalog
            .find_or_pull(&name, &choice.over(settings.of(&name))?, choice.caller.is_admin)
            .await?;
        let config = choice.over(settings.of(&file.id))?;
        let mut warnings = check_runtime(&file, &config, choice)?;
        let model = self.open(file).await?;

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
        self.slots().get(&file.path).filter(|slot| slot.modified == file.modified)?.model.get().cloned()
    }

    /// Drops the model in this file, as soon as no request has a plan on it. The next request opens it anew.
    pub(crate) fn close(&self, file: &LocalModel) {
        self.slots().remove(&file.path);
    }

    /// Opens the model the first time. If its file has been replaced, the old model is dropped.
    async fn open(&self, file: LocalModel) -> Result<Arc<Model>, Error> {
        let slot = {
            let mut slots = self.slots();
            if slots.get(&file.path).is_none_or(|slot| slot.modified != file.modified) {
                slots.insert(file.path.clone(), Slot { modified: file.modified, model: Arc::default() });
            }
            slots[&file.path].clone()
        };
        let open = async || {
            if file.runtime() == Runtime::Qairt
                && let Some(cause) = self.lanes.discovery.genie().await.complaint()
            {
                return Err(Error::NoDevice { model: file.id, cause });
            }
            upgrade::amend(&file, &self.catalog, &self.launcher).await;
            let config = self.catalog.settings.of(&file.id).clone();
            Ok(Arc::new(Model::open(file, config, &self.launcher, self.supervisor.clone()).await?))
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

    fn slots(&self) -> MutexGuard<'_, HashMap<PathBuf, Slot>> {
        self.open.lock().expect("no panic under this lock")
    }
}
