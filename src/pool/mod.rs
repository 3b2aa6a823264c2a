//! Runs requests on child processes: finds the model, prepares the prompt, and drives the scheduler.

mod catalog;
mod child;
mod discovery;
mod driver;
mod engine_process;
mod error;
mod preparer;
mod ticket;

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant, SystemTime},
};

use bytesize::ByteSize;
use tokio::sync::{OnceCell, Semaphore};

use self::{catalog::Catalog, child::Launcher, driver::Driver, preparer::Preparer};
pub(crate) use self::{
    discovery::Devices,
    driver::EngineStatus,
    error::PoolError,
    ticket::{Outcome, Progress, Ticket},
};
use crate::{
    config::Config,
    device::{self, Cpu},
    metrics::{EngineMetrics, Metrics},
    protocol::{EngineSpec, Job, JobId, Message, ModelInfo, Prompt, Purpose, Runtime, Sampling, Sizing},
    scheduler::{EngineId, Policy},
    store::LocalModel,
};

/// A model that requests can run on. Its engine is loaded and unloaded behind it.
pub(crate) struct Model {
    pub file: LocalModel,
    pub info: ModelInfo,
    engine: EngineId,
    preparer: Preparer,
    metrics: Arc<EngineMetrics>,
}

impl Model {
    /// Cuts a token limit to the room that the prompt leaves in the context.
    pub(crate) fn token_limit(&self, prompt_tokens: usize, limit: Option<usize>) -> Result<usize, PoolError> {
        match self.info.context.saturating_sub(prompt_tokens) {
            0 => Err(PoolError::PromptTooLong { prompt_tokens, context: self.info.context }),
            room => Ok(limit.map_or(room, |limit| limit.min(room))),
        }
    }
}

/// Two names for one file share an engine. A file that was replaced is another model.
type ModelKey = (PathBuf, SystemTime);

pub(crate) struct Pool {
    pub metrics: Metrics,
    pub cpu: Cpu,
    config: Config,
    sizing: Sizing,
    launcher: Launcher,
    catalog: Catalog,
    driver: driver::Handle,
    models: Mutex<HashMap<ModelKey, Arc<OnceCell<Arc<Model>>>>>,
    /// Bounds the requests that wait to be prepared, which the queue has not yet counted.
    preparing: Semaphore,
    next_job: AtomicU64,
    devices: OnceCell<Devices>,
    ready: OnceLock<()>,
    turn_dir: tempfile::TempDir,
}

impl Pool {
    /// Must be called within a Tokio runtime. Nothing is fetched or loaded until [`Self::start`].
    pub(crate) fn new(config: Config) -> anyhow::Result<Self> {
        config.validate()?;
        let memory_budget = config.memory_budget.unwrap_or_else(|| device::total_memory() / 4 * 3);
        let launcher =
            Launcher::new(config.worker_program.clone().map_or_else(std::env::current_exe, io::Result::Ok)?);
        let policy = Policy { max_queue: config.max_queue, memory_budget, keepalive: config.keepalive };
        let shares = config.models.len().max(1) as u64 + 1;
        Ok(Self {
            metrics: Metrics::default(),
            cpu: Cpu::detect().with_threads(config.threads),
            sizing: Sizing { context: config.nctx, slots: config.parallel, memory_budget, shares },
            catalog: Catalog::new(&config, launcher.clone())?,
            driver: Driver::spawn(policy, launcher.clone()),
            launcher,
            models: Mutex::default(),
            preparing: Semaphore::new(config.max_queue + config.parallel),
            next_job: AtomicU64::new(0),
            devices: OnceCell::new(),
            ready: OnceLock::new(),
            turn_dir: tempfile::Builder::new().prefix("snapserve-").tempdir()?,
            config,
        })
    }

    /// Fetches the models named at start, and has each give one token, which pages its weights in.
    pub(crate) async fn start(&self) -> Result<(), PoolError> {
        device::warn_of_unused_features();
        for name in self.catalog.fetch_named().await? {
            let model = self.model(&name).await?;
            let job = Job {
                prompt: vec![model.info.bos.unwrap_or(0)],
                max_tokens: 1,
                sampling: Sampling::default(),
                stop: Vec::new(),
                ignore_eos: false,
                purpose: Purpose::Probe,
            };
            let ticket = loop {
                match self.submit(&model, job.clone(), Instant::now()).await {
                    // Clients that do not wait for `/ready` may fill the queue, and that must not end the server.
                    Err(PoolError::QueueFull(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
                    submitted => break submitted?,
                }
            };
            ticket.finish().await?;
        }
        _ = self.ready.set(());
        Ok(())
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready.get().is_some()
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Looked for once, and only when asked: a server that keeps to the CPU loads no driver.
    pub(crate) async fn devices(&self) -> &Devices {
        self.devices
            .get_or_init(|| Devices::discover(&self.launcher, &self.cpu, device::chipset(&self.config)))
            .await
    }

    /// The model that a request names.
    pub(crate) async fn model(&self, name: &str) -> Result<Arc<Model>, PoolError> {
        let file = self.catalog.resolve(name).await?;
        let cell = self.models().entry((file.path.clone(), file.modified)).or_default().clone();
        cell.get_or_try_init(|| self.open(file)).await.cloned()
    }

    /// The context of a model, once a request or the start has had it worked out.
    pub(crate) fn known_context(&self, file: &LocalModel) -> Option<usize> {
        Some(self.models().get(&(file.path.clone(), file.modified))?.get()?.info.context)
    }

    pub(crate) async fn prepare(&self, model: &Model, messages: Vec<Message>) -> Result<Prompt, PoolError> {
        let _permit = self.preparing.try_acquire().map_err(|_| {
            model.metrics.rejections.inc();
            PoolError::QueueFull(self.config.max_queue)
        })?;
        model.preparer.prompt(messages).await
    }

    /// Queues a job for a request that came in at `arrived`. Dropping the ticket cancels it.
    pub(crate) async fn submit(
        &self,
        model: &Model,
        job: Job,
        arrived: Instant,
    ) -> Result<Ticket, PoolError> {
        let id = JobId(self.next_job.fetch_add(1, Ordering::Relaxed));
        let metrics = (job.purpose == Purpose::Answer).then(|| model.metrics.clone());
        Ticket::submit(&self.driver, id, model.engine, job, arrived, metrics).await
    }

    /// Every engine, loaded or not.
    pub(crate) async fn engines(&self) -> Vec<EngineStatus> {
        self.driver.engines().await
    }

    async fn open(&self, file: LocalModel) -> Result<Arc<Model>, PoolError> {
        let runtime = file.runtime();
        if runtime == Runtime::Qairt
            && let Some(cause) = self.devices().await.of(runtime).complaint()
        {
            return Err(PoolError::NoDevice { model: file.id, cause });
        }
        let (preparer, info) =
            Preparer::start(self.launcher.clone(), &file, self.sizing, self.config.keepalive).await?;
        let name = &file.id;
        tracing::info!("{name}: a context of {} tokens, in {}", info.context, ByteSize(info.memory));
        if self.config.nctx.is_some_and(|nctx| nctx > info.context) {
            tracing::warn!("{name} allows no more than {} tokens, so --nctx is cut to that", info.context);
        }
        if !info.has_template {
            tracing::warn!("{name} has no chat template, so chats are rendered as ChatML");
        }
        let spec = EngineSpec {
            runtime,
            path: file.path.clone(),
            context: info.context,
            slots: info.slots,
            threads: self.cpu.threads,
            cpus: self.cpu.cpus.clone(),
            turn_dir: self.turn_dir.path().join(runtime.device()),
        };
        let metrics = self.metrics.engine(name, runtime.device());
        let registration =
            driver::Registration { model: name.clone(), spec, memory: info.memory, metrics: metrics.clone() };
        let engine = self.driver.register(registration).await;
        Ok(Arc::new(Model { file, info, engine, preparer, metrics }))
    }

    fn models(&self) -> std::sync::MutexGuard<'_, HashMap<ModelKey, Arc<OnceCell<Arc<Model>>>>> {
        self.models.lock().expect("no panic under this lock")
    }
}
