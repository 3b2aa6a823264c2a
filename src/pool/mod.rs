//! Runs requests on child processes: finds the model, prepares the prompt, and drives the scheduler.

mod catalog;
mod child;
mod discovery;
mod drafting;
mod driver;
mod engine_process;
mod error;
mod gauges;
mod hold;
mod model;
mod plan;
mod preparer;
mod ticket;
mod timeline;
mod upgrade;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use tokio::sync::{OnceCell, Semaphore, SemaphorePermit};

use self::{
    catalog::Catalog,
    child::Launcher,
    discovery::Discovery,
    driver::Driver,
    model::{EngineKey, ModelKey},
};
pub(crate) use self::{
    discovery::{Device, Devices},
    driver::EngineStatus,
    error::PoolError,
    hold::Hold,
    model::Model,
    plan::Plan,
    ticket::{Outcome, Placement, Progress, Ticket},
};
use crate::{
    config::Config,
    device::{self, Choice, Cpu, Mode, Place, Sensors},
    metrics::Metrics,
    protocol::{Class, Draft, Job, JobId, Prompt, Sizing},
    scheduler::{Policy, Route},
    store::LocalModel,
};

/// Of one request. A model's other requests wait while it is tokenised.
const TEXT_BYTES: usize = 8 << 20;

pub(crate) struct Pool {
    pub metrics: Arc<Metrics>,
    pub cpu: Cpu,
    pub sensors: Sensors,
    pub config: Config,
    sizing: Sizing,
    kernels: crate::protocol::KernelChoice,
    launcher: Launcher,
    catalog: Catalog,
    driver: driver::Handle,
    models: Mutex<HashMap<ModelKey, Arc<OnceCell<Arc<Model>>>>>,
    /// Bounds the requests that wait to be prepared or for a calibration, which the queue has not yet counted.
    preparing: Semaphore,
    next_job: AtomicU64,
    discovery: Discovery,
    /// In bytes a second, once a benchmark has had it measured.
    bandwidth: OnceCell<Option<f64>>,
    warned: Mutex<HashSet<String>>,
    ready: OnceLock<()>,
    /// For the locks of the devices, and the sequences that move between them.
    work_dir: tempfile::TempDir,
}

impl Pool {
    /// Must be called within a Tokio runtime. Nothing is fetched or loaded until [`Self::start`].
    pub(crate) fn new(config: Config) -> anyhow::Result<Self> {
        config.validate()?;
        let memory_budget = device::memory_budget(&config);
        let program = config.worker_program.clone().map_or_else(std::env::current_exe, io::Result::Ok)?;
        let launcher = Launcher::new(program, config.logs_json()?);
        let policy = Policy {
            max_queue: config.max_queue,
            memory_budget,
            keepalive: config.keepalive,
            step_timeout: config.step_timeout,
        };
        let shares = config.models.len().max(1) as u64 + 1;
        let metrics = Arc::new(Metrics::new(&config.metrics_prefix));
        let work_dir = tempfile::Builder::new().prefix("snapserve-").tempdir()?;
        let catalog = Catalog::new(&config, launcher.clone())?;
        let sizing = Sizing {
            context: config.nctx,
            slots: config.parallel,
            memory_budget,
            shares,
            image_pixels: config.image_pixels as u32,
            encodes_on_cpu: catalog.choices.encoder.modules().is_empty(),
            cache_type: config.cache_type()?,
            cache_memory: config.cache_memory,
        };
        Ok(Self {
            cpu: Cpu::detect().with_threads(config.threads),
            sensors: Sensors::new(&config.sysfs),
            bandwidth: OnceCell::new(),
            kernels: config.kernels()?,
            sizing,
            catalog,
            driver: Driver::spawn(policy, launcher.clone(), metrics.clone(), work_dir.path().into()),
            discovery: Discovery::new(&config, launcher.clone()),
            metrics,
            launcher,
            models: Mutex::default(),
            preparing: Semaphore::new(config.max_queue + config.parallel),
            next_job: AtomicU64::new(0),
            warned: Mutex::default(),
            ready: OnceLock::new(),
            work_dir,
            config,
        })
    }

    /// Fetches the models named at start, and has each give one token.
    pub(crate) async fn start(&self) -> Result<(), PoolError> {
        device::warn_of_unused_features();
        self.encoder().await?;
        let names = self.fetch_named().await?;
        self.seal_prefixes().await;
        if names.is_empty() {
            self.check_server_choice().await?;
        }
        let ids: Vec<String> = self.catalog.list().await.into_iter().map(|file| file.id).collect();
        for id in self.catalog.choices.unmatched(&ids) {
            self.warn_once(format!("there are settings for `{id}`, but no such model is stored"));
        }
        for name in names {
            let plan = self.plan(&name, Choice::default()).await?;
            plan.warnings
                .iter()
                .for_each(|warning| self.warn_once(format!("{}: {warning}", plan.model.file.id)));
            // Clients that do not wait for `/ready` may fill the queue, and that must not end the server.
            loop {
                match self.load(&plan).await {
                    Err(PoolError::QueueFull(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
                    loaded => break loaded?,
                }
            }
        }
        _ = self.ready.set(());
        Ok(())
    }

    /// Gives their names.
    pub(crate) async fn fetch_named(&self) -> Result<Vec<String>, PoolError> {
        self.catalog.fetch_named().await
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready.get().is_some()
    }

    pub(crate) fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub(crate) async fn devices(&self) -> Devices {
        self.discovery.all(&self.cpu).await
    }

    pub(crate) async fn qairt_version(&self) -> Option<String> {
        self.discovery.genie().await.version.clone()
    }

    /// The model that a request names, and where it may run.
    pub(crate) async fn plan(&self, name: &str, choice: Choice) -> Result<Plan, PoolError> {
        let file = self.catalog.resolve(name, &choice).await?;
        let choice = choice.or(&self.catalog.choices.of(&file.id));
        let warnings = plan::check(&file, &choice)?;
        let cell = self.models().entry((file.path.clone(), file.modified)).or_default().clone();
        let model = cell.get_or_try_init(|| self.open(file, choice.nctx)).await?.clone();
        self.routes(model, &choice, warnings).await
    }

    /// The context of a model, once a request or the start has had it worked out.
    pub(crate) fn known_context(&self, file: &LocalModel) -> Option<usize> {
        Some(self.models().get(&(file.path.clone(), file.modified))?.get()?.info.context)
    }

    pub(crate) async fn prepare(&self, plan: &Plan, drafts: Vec<Draft>) -> Result<Vec<Prompt>, PoolError> {
        let bytes = drafts.iter().map(|draft| draft.text().1).sum();
        if let Some(draft) = drafts.first().filter(|_| bytes > TEXT_BYTES) {
            let param = draft.text().0.split('[').next().unwrap_or_default().into();
            return Err(PoolError::TooMuchText { param, bytes, limit: TEXT_BYTES });
        }
        let _permit = self.admit(plan)?;
        let prompts = plan.model.preparer.prompts(drafts).await?;
        prompts.iter().for_each(|prompt| tracing::trace!(target: "prompts", text = prompt.text));
        Ok(prompts)
    }

    /// Returns once the model is loaded and has computed.
    pub(crate) async fn load(&self, plan: &Plan) -> Result<(), PoolError> {
        self.submit(plan, plan.model.warm_up(), Instant::now()).await?.finish().await.map(drop)
    }

    /// Queues a job for a request that came in at `arrived`. Dropping the ticket cancels it.
    pub(crate) async fn submit(&self, plan: &Plan, job: Job, arrived: Instant) -> Result<Ticket, PoolError> {
        if plan.routes.len() > 1 && self.driver.unmeasured(&plan.routes).await.is_some() {
            self.calibrate(plan).await?;
        }
        self.queue(plan, job, arrived, None).await
    }

    /// Queues a further reply to the prompt of `first`, on the same engines.
    pub(crate) async fn submit_twin(
        &self,
        plan: &Plan,
        job: Job,
        first: &Ticket,
        arrived: Instant,
    ) -> Result<Ticket, PoolError> {
        self.queue(plan, job, arrived, Some(first.id)).await
    }

    /// Returns if the driver has died. Nothing can be served after that.
    pub(crate) async fn lost(&self) {
        self.driver.lost().await;
    }

    /// Has the driver panic.
    #[cfg(test)]
    pub(crate) fn break_driver(&self) {
        self.driver.break_down();
    }

    /// Fails every job, and any that comes later.
    pub(crate) fn close(&self) {
        self.driver.close();
    }

    /// Returns once the engines have written what was reused to disk.
    pub(crate) async fn flush(&self) {
        self.driver.flush().await;
    }

    /// Every engine, loaded or not, by id.
    pub(crate) async fn engines(&self) -> Vec<EngineStatus> {
        self.driver.engines().await
    }

    /// An engine measures itself when it first loads. One at a time, so that none disturbs another.
    async fn calibrate(&self, plan: &Plan) -> Result<(), PoolError> {
        let _permit = self.admit(plan)?;
        let _alone = plan.model.calibrating.lock().await;
        for _ in &plan.routes {
            let Some(engine) = self.driver.unmeasured(&plan.routes).await else { break };
            let mut ticket = self
                .queue(&plan.pinned(Route::whole(engine)), plan.model.warm_up(), Instant::now(), None)
                .await?;
            // The placer has seen a failure, and passes that engine over.
            _ = ticket.finish().await;
        }
        Ok(())
    }

    async fn queue(
        &self,
        plan: &Plan,
        job: Job,
        arrived: Instant,
        beside: Option<JobId>,
    ) -> Result<Ticket, PoolError> {
        Ticket::submit(&self.driver, self.next_id(), plan, job, arrived, beside).await
    }

    fn next_id(&self) -> JobId {
        JobId(self.next_job.fetch_add(1, Ordering::Relaxed))
    }

    fn admit(&self, plan: &Plan) -> Result<SemaphorePermit<'_>, PoolError> {
        self.preparing.try_acquire().map_err(|_| {
            plan.metrics.rejections.inc();
            PoolError::QueueFull(self.config.max_queue)
        })
    }

    /// Refuses a device for the whole server that no model could run on.
    async fn check_server_choice(&self) -> Result<(), PoolError> {
        let compute = self.catalog.choices.server.compute.clone().unwrap_or_default();
        let suits_bundles = compute.mode == Mode::On(Place::Class(Class::Npu));
        if compute.mode == Mode::Auto || suits_bundles && self.discovery.genie().await.available {
            return Ok(());
        }
        self.pairs(&compute, self.config.ngl.and_then(|ngl| ngl.try_into().ok())).await.map(drop)
    }

    /// For a text that every request would repeat. It must hold nothing that a request chose.
    fn warn_once(&self, warning: String) {
        if self.warned.lock().expect("no panic under this lock").insert(warning.clone()) {
            tracing::warn!("{warning}");
        }
    }

    fn models(&self) -> std::sync::MutexGuard<'_, HashMap<ModelKey, Arc<OnceCell<Arc<Model>>>>> {
        self.models.lock().expect("no panic under this lock")
    }
}
