//! An open model: what is known of it, its preparer and its engines.

use std::{collections::HashMap, path::PathBuf, sync::Arc, time::SystemTime};

use bytesize::ByteSize;
use tokio::sync::Mutex;

use crate::{
    host::{
        error::Error,
        scheduler::EngineId,
        supervisor::{Launcher, Preparer, Registration, Supervisor},
    },
    shared::{
        config::{Config, WorkerSettings},
        device::{Cpu, Lane, Runtime},
        ipc::{Assignment, EngineSpec, ModelInfo, ModelKind, PackedCopies},
        job::{DraftKind, DraftModel, EmbedJob, GenerateJob, Job, PrefixFolder, Purpose},
        os,
        store::{self, Calibration, LocalModel},
    },
};

/// A model that requests can run on. Its engines are loaded and unloaded behind it.
pub(crate) struct Model {
    pub file: LocalModel,
    pub info: ModelInfo,
    /// The LoRA adapters that its engines load.
    pub adapters: Vec<LocalModel>,
    pub preparer: Preparer,
    /// Held by the request that has its engines calibrated.
    pub calibrating: Mutex<()>,
    /// The settings that it was opened with.
    pub(super) config: Arc<Config>,
    engines: Mutex<HashMap<EngineKey, EngineId>>,
    /// For each draft model that was asked for, how it drafts for this model, or why it cannot.
    drafts: Mutex<HashMap<DraftKey, Result<DraftModel, String>>>,
    supervisor: Supervisor,
}

/// What tells a model's engines apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct EngineKey {
    pub lane: Lane,
    /// Where its projector runs.
    pub encoder: Lane,
    pub draft_model: Option<DraftModel>,
    /// A number of threads that a benchmark chose.
    pub threads: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct DraftKey {
    /// The draft model's path and the time of its file, or `None` for a head in the model's own file.
    file: Option<(PathBuf, SystemTime)>,
    kind: Option<DraftKind>,
}

/// What an engine depends on, besides its model and its key.
pub(super) struct Machine {
    pub cpu: Cpu,
    /// The folder of the devices' locks.
    pub lock_dir: PathBuf,
    /// Whether a model has a choice of devices, so that its engines must be measured.
    pub has_modules: bool,
}

impl Model {
    /// What a saved state of its cache depends on, besides the weights.
    pub(crate) fn cache_layout(&self) -> String {
        format!("llama.cpp {} and a cache in {}", self.info.llama_cpp_version, self.config.cache_type)
    }

    pub(super) async fn open(
        file: LocalModel,
        adapters: Vec<LocalModel>,
        config: Arc<Config>,
        launcher: &Launcher,
        supervisor: Supervisor,
    ) -> Result<Self, Error> {
        let (preparer, info) = Preparer::start(launcher.clone(), &file, &config).await?;
        if !adapters.is_empty() && (file.runtime() == Runtime::Qairt || info.kind != ModelKind::Decoder) {
            let cause = "only a GGUF model that generates text takes LoRA adapters".into();
            return Err(Error::Load { model: file.id, cause });
        }
        log_opening(&file.id, &info, &config);
        Ok(Self {
            file,
            info,
            adapters,
            preparer,
            calibrating: Mutex::default(),
            config,
            engines: Mutex::default(),
            drafts: Mutex::default(),
            supervisor,
        })
    }

    /// The least job that loads every engine of a route, and pages its weights in.
    pub(crate) fn warm_up(&self) -> Job {
        let prompt = vec![self.info.bos.unwrap_or(0); 2.min(self.info.context - 1)];
        match self.info.kind {
            ModelKind::Decoder => {
                GenerateJob { purpose: Purpose::Probe, ..GenerateJob::new(prompt, 1) }.into()
            }
            ModelKind::Embedder { .. } | ModelKind::Reranker(_) => {
                Job::Embed(EmbedJob { texts: vec![prompt], purpose: Purpose::Probe })
            }
        }
    }

    /// The bytes that an engine counts for in the memory budget.
    pub(super) fn memory(&self, key: &EngineKey) -> u64 {
        let adapters: u64 = self.adapters.iter().map(|adapter| adapter.size).sum();
        self.info.memory_on(&key.lane) + adapters + key.draft_model.as_ref().map_or(0, |draft| draft.memory)
    }

    /// Registers the engine the first time, under the name `device`. That loads nothing.
    pub(super) async fn engine(&self, key: EngineKey, device: String, machine: &Machine) -> EngineId {
        let mut engines = self.engines.lock().await;
        if let Some(&engine) = engines.get(&key) {
            return engine;
        }
        let spec = self.spec(&key, machine);
        let is_measured = spec.runtime == Runtime::LlamaCpp && machine.has_modules;
        let calibration = is_measured.then(|| {
            Calibration::new(
                &self.config.data_dir,
                &self.file,
                &spec,
                &os::cpu_name(),
                &self.info.llama_cpp_version,
            )
        });
        let registration = Registration {
            model: self.file.id.clone(),
            device,
            spec,
            memory: self.memory(&key),
            size: self.file.size,
            calibration,
        };
        let engine = self.supervisor.register(registration).await;
        engines.insert(key, engine);
        engine
    }

    fn spec(&self, key: &EngineKey, machine: &Machine) -> EngineSpec {
        let Self { file, info, config, .. } = self;
        let Cpu { threads, cpus } =
            machine.cpu.clone().with_threads(config.threads).with_threads(key.threads);
        let mut spec = EngineSpec {
            runtime: file.runtime(),
            lane: key.lane.clone(),
            path: file.path.clone(),
            settings: WorkerSettings { encodes_on_cpu: key.encoder.is_cpu(), ..WorkerSettings::new(config) },
            context: info.context,
            slots: info.slots,
            cache_memory: info.cache_memory,
            prefix_folder: None,
            packed_copies: (config.packed_disk > 0 && config.kernels != "off" && key.lane.is_cpu())
                .then(|| PackedCopies::new(&config.data_dir, config.packed_disk, file)),
            draft_model: key.draft_model.clone(),
            adapters: self.adapters.iter().map(|adapter| adapter.path.clone()).collect(),
            threads,
            has_fixed_threads: key.threads.or(config.threads).is_some(),
            tuning_file: None,
            cpus,
            lock_dir: machine.lock_dir.clone(),
            calibrate: false,
            projection: info.projection.clone().and_then(Result::ok),
            encoder: key.encoder.clone(),
        };
        if spec.runtime == Runtime::LlamaCpp && key.lane.is_cpu() && info.kind == ModelKind::Decoder {
            spec.tuning_file = Some(store::tuning_file(&config.data_dir, file, &spec, &os::cpu_name()));
        }
        if config.cache_disk > 0 && info.cache_memory > 0 {
            spec.prefix_folder = Some(PrefixFolder::new(
                &config.data_dir,
                config.cache_disk,
                file,
                &spec,
                &info.llama_cpp_version,
            ));
        }
        spec
    }

    /// How `draft`, or else a head in this model's own file, drafts for it. A child looks at the two, the first time.
    pub(super) async fn pair(
        &self,
        draft: Option<&LocalModel>,
        kind: Option<DraftKind>,
        launcher: &Launcher,
    ) -> Result<DraftModel, String> {
        if draft.is_some_and(|draft| draft.runtime() == Runtime::Qairt) {
            return Err("it is a QAIRT bundle".into());
        }
        let key = DraftKey { file: draft.map(|draft| (draft.path.clone(), draft.modified)), kind };
        let mut drafts = self.drafts.lock().await;
        if !drafts.contains_key(&key) {
            let assignment = Assignment::Pair {
                path: self.file.path.clone(),
                draft: draft.map(|draft| draft.path.clone()),
                kind,
                settings: WorkerSettings {
                    nctx: Some(self.info.context),
                    ..WorkerSettings::new(&self.config)
                },
            };
            drafts.insert(key.clone(), launcher.ask(&assignment).await?);
        }
        drafts[&key].clone()
    }
}

impl Drop for Model {
    /// Its engines finish the jobs that they have, and then end.
    fn drop(&mut self) {
        for &engine in self.engines.get_mut().values() {
            self.supervisor.retire(engine);
        }
    }
}

fn log_opening(name: &str, info: &ModelInfo, config: &Config) {
    tracing::info!("{name}: a context of {} tokens, in {}", info.context, ByteSize(info.memory));
    if config.nctx.is_some_and(|nctx| nctx > info.context) {
        tracing::warn!("{name} allows no more than {} tokens, so --nctx is cut to that", info.context);
    }
    if info.cache_memory > 0 && config.cache_memory > Some(info.cache_memory) {
        tracing::warn!(
            "{name}: --cache-memory is cut to the {} that the budget leaves",
            ByteSize(info.cache_memory)
        );
    }
    if config.sliding_window && info.prefill_width.is_some() && info.window.is_none() {
        tracing::warn!("{name} takes images, which cannot leave a sliding window, so it has none");
    }
    if let Some(Err(cause)) = &info.projection {
        tracing::warn!("{name} serves text alone, because its projector cannot be used: {cause}");
    }
    for sampler in &info.unsupported_samplers {
        tracing::warn!(
            "{name} asks for `{sampler}` among its sampling defaults, which applies only if a request sets it"
        );
    }
    if !info.has_template && info.kind == ModelKind::Decoder {
        tracing::warn!("{name} has no chat template, so chats are rendered as ChatML");
    }
}
