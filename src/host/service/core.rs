//! Starts and stops the service, and has the steps that all requests share: plan, prepare, submit.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use bytes::Bytes;
use tempfile::TempDir;
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use crate::{
    host::{
        error::{Error, RefusalKind},
        registry::{ModelChoice, Plan, Registry},
        scheduler::{Policy, Route},
        supervisor::{Devices, Launcher, Program, Submission, Supervisor, Ticket},
        telemetry::Metrics,
    },
    shared::{
        config::{Config, ModelSettings},
        device::{Runtime, Sensors},
        ipc::ModelKind,
        job::{Message, Prompt, PromptInput, Role},
    },
};

/// The most text in one request.
pub(super) const TEXT_BYTES: usize = 8 << 20;
/// The decoded images and sounds of all requests together. They can be far larger than their bodies.
const MEDIA_BYTES: usize = 512 << 20;

/// Runs models, with no HTTP. The routes, the command line and programs that embed snapserve all call it.
///
/// Any number of requests may be made at once. Dropping a request's future, or its [`Reply`](crate::Reply),
/// cancels it. Dropping the service ends its workers.
pub struct Service {
    pub(crate) config: Arc<Config>,
    pub(crate) registry: Registry,
    pub(crate) supervisor: Supervisor,
    pub(crate) metrics: Arc<Metrics>,
    pub(super) launcher: Launcher,
    pub(crate) sensors: Sensors,
    /// The bytes a second at which the CPU reads memory, once a benchmark has had that measured.
    pub(super) bandwidth: OnceCell<Option<f64>>,
    /// Bounds the requests that wait to be prepared or for a calibration, which the queue has not yet counted.
    preparing: Semaphore,
    /// A permit for each byte of [`MEDIA_BYTES`].
    media_room: Arc<Semaphore>,
    ready: OnceLock<()>,
    /// Holds the locks of the devices, and the sequences that move between them.
    _work_dir: TempDir,
}

impl Service {
    /// Must be called within a Tokio runtime. Nothing is fetched or loaded until [`Self::start`] or a request.
    ///
    /// # Errors
    ///
    /// If a setting is not valid, or if no worker can be started.
    pub async fn new(config: Config) -> Result<Self, Error> {
        let program = match &config.worker_program {
            Some(program) => program.clone(),
            None => std::env::current_exe().map_err(|error| Error::Setup(error.to_string()))?,
        };
        Self::with_program(config, Program::At(program)).await
    }

    pub(super) async fn with_program(mut config: Config, program: Program) -> Result<Self, Error> {
        // The default is read from the system. Settling it here gives the scheduler and every worker one value.
        config.memory_budget = Some(config.memory_budget());
        let settings = ModelSettings::new(config).map_err(Error::Setup)?;
        let config = settings.server.clone();
        let launcher = Launcher::new(program, config.logs_json()).await.map_err(Error::Setup)?;
        check_cpu(&launcher.installation().missing_cpu_features)?;
        let metrics = Arc::new(Metrics::new(&config.metrics_prefix));
        let work_dir = TempDir::with_prefix("snapserve-").map_err(|error| Error::Setup(error.to_string()))?;
        let policy = Policy {
            max_queue: config.max_queue,
            memory_budget: config.memory_budget(),
            keepalive: config.keepalive,
            step_timeout: config.step_timeout,
        };
        let sensors = Sensors::new(&config.sysfs);
        let supervisor = Supervisor::spawn(
            policy,
            launcher.clone(),
            metrics.clone(),
            sensors.clone(),
            work_dir.path().into(),
        );
        Ok(Self {
            registry: Registry::new(
                settings,
                launcher.clone(),
                supervisor.clone(),
                metrics.clone(),
                work_dir.path(),
            )?,
            supervisor,
            metrics,
            launcher,
            sensors,
            bandwidth: OnceCell::new(),
            preparing: Semaphore::new(config.max_queue + config.parallel),
            media_room: Semaphore::new(MEDIA_BYTES).into(),
            ready: OnceLock::new(),
            _work_dir: work_dir,
            config,
        })
    }

    /// Fetches and loads [`Config::models`].
    ///
    /// # Errors
    ///
    /// If one of them cannot be fetched or loaded, or if the settings name a device that is not there.
    pub async fn start(&self) -> Result<(), Error> {
        warn_of_unused_features(&self.launcher.installation().unused_cpu_features);
        for name in self.registry.start().await? {
            let plan = self.registry.plan(&ModelChoice { id: Some(name), ..ModelChoice::default() }).await?;
            self.registry.log_warnings(&plan.model, &plan.warnings);
            // Clients that do not wait for `/ready` may fill the queue, and that must not end the server.
            loop {
                match self.warm_up(&plan).await {
                    Err(Error::QueueFull(_)) => tokio::time::sleep(Duration::from_millis(100)).await,
                    loaded => break loaded.map(drop)?,
                }
            }
        }
        _ = self.ready.set(());
        Ok(())
    }

    /// Whether [`Self::start`] has finished.
    pub fn is_ready(&self) -> bool {
        self.ready.get().is_some()
    }

    /// Fails every request that is left, and any that comes later. It returns once the prompts that were
    /// reused are on disk, where the next start finds them.
    pub async fn stop(&self) {
        self.supervisor.close();
        self.supervisor.flush().await;
    }

    /// Ends once the service has been dropped and its workers are gone.
    pub(crate) fn workers_ended(&self) -> impl Future<Output = ()> + use<> {
        self.launcher.all_ended()
    }

    pub(crate) async fn devices(&self) -> Devices {
        self.registry.lanes.discovery.all(&self.registry.cpu()).await
    }

    /// Plans a request that needs a model that generates text.
    pub(super) async fn plan_text(&self, choice: &ModelChoice) -> Result<Plan, Error> {
        let plan = self.registry.plan(choice).await?;
        if plan.model.info.kind != ModelKind::Decoder {
            return Err(wrong_model(&plan, "does not generate text"));
        }
        Ok(plan)
    }

    /// Has the model's preparer render and tokenise the inputs.
    pub(super) async fn prepare(
        &self,
        plan: &Plan,
        mut inputs: Vec<PromptInput>,
    ) -> Result<Vec<Prompt>, Error> {
        let bytes: usize = inputs.iter().map(|input| input.text().1).sum();
        if bytes > TEXT_BYTES {
            let param = inputs[0].text().0.split('[').next().unwrap_or_default();
            let complaint = format!("comes to {bytes} bytes of text, and the limit is {TEXT_BYTES}");
            return Err(RefusalKind::OverLimit.of(param, complaint));
        }
        for input in &mut inputs {
            check_vectors(input, plan)?;
            if let PromptInput::Chat(chat) = input {
                chat.think &= plan.think;
                let is_instructed =
                    chat.messages.iter().any(|own| [Role::System, Role::Developer].contains(&own.role));
                if let Some(text) = plan.system_prompt.as_ref().filter(|_| !is_instructed) {
                    chat.messages.insert(0, Message::text(Role::System, text));
                }
            }
        }
        let _permit = self.admit(plan)?;
        let mut prompts = plan.model.preparer.prompts(inputs).await?;
        for prompt in &mut prompts {
            for signal in &mut prompt.media.signals {
                let room = self.media_room.clone().try_acquire_many_owned(signal.data.len() as u32);
                let _room = room.map_err(|_| Error::MediaFull(MEDIA_BYTES))?;
                signal.data = Bytes::from_owner(Counted { data: signal.data.clone(), _room });
            }
            tracing::trace!(target: "prompts", text = prompt.text);
        }
        Ok(prompts)
    }

    pub(super) async fn prepare_one(&self, plan: &Plan, input: PromptInput) -> Result<Prompt, Error> {
        Ok(self.prepare(plan, vec![input]).await?.remove(0))
    }

    /// Queues a job. If it has a choice of engines, those that were never measured are measured first.
    pub(super) async fn submit(&self, plan: &Plan, submission: Submission) -> Result<Ticket, Error> {
        let has_choice = plan.routes.len() > 1 && submission.beside.is_none();
        if has_choice && self.supervisor.unmeasured(&plan.routes).await.is_some() {
            self.calibrate(plan).await?;
        }
        self.supervisor.submit(submission).await
    }

    /// Returns once the model is loaded and has computed. Gives the route that it took.
    pub(super) async fn warm_up(&self, plan: &Plan) -> Result<Route, Error> {
        let mut ticket = self.submit(plan, plan.submission(plan.model.warm_up(), Instant::now())).await?;
        ticket.finish().await?;
        Ok(ticket.placement().route)
    }

    /// An engine measures itself when it first loads. They load one at a time, so that none disturbs another.
    async fn calibrate(&self, plan: &Plan) -> Result<(), Error> {
        let _permit = self.admit(plan)?;
        let _alone = plan.model.calibrating.lock().await;
        for _ in &plan.routes {
            let Some(engine) = self.supervisor.unmeasured(&plan.routes).await else { break };
            let warm_up = plan.pinned(Route::whole(engine)).submission(plan.model.warm_up(), Instant::now());
            // If it fails, the scheduler has seen that, and passes the engine over.
            _ = self.supervisor.submit(warm_up).await?.finish().await;
        }
        Ok(())
    }

    fn admit(&self, plan: &Plan) -> Result<SemaphorePermit<'_>, Error> {
        self.preparing.try_acquire().map_err(|_| {
            plan.metrics.rejections.inc();
            Error::QueueFull(self.config.max_queue)
        })
    }
}

/// Refuses a request that is for another kind of model. `lack` says what this one does not do.
pub(super) fn wrong_model(plan: &Plan, lack: &str) -> Error {
    let (kind, route) = match plan.model.info.kind {
        ModelKind::Decoder => ("a model that generates text", "/v1/chat/completions"),
        ModelKind::Embedder { .. } => ("an embedding model", "/v1/embeddings"),
        ModelKind::Reranker(_) => ("a reranker", "/v1/rerank"),
    };
    RefusalKind::WrongModel.of("model", format_args!("is {kind}, and {lack}; use `{route}`"))
}

/// Refuses vectors that this model cannot take as its prompt.
fn check_vectors(input: &PromptInput, plan: &Plan) -> Result<(), Error> {
    let info = &plan.model.info;
    match input {
        PromptInput::WithGrammar(input, _) => check_vectors(input, plan),
        PromptInput::Vectors { param, .. } if info.runtime == Runtime::Qairt => {
            Err(RefusalKind::Unsupported.of(param, "needs a GGUF model, and this is a QAIRT bundle"))
        }
        PromptInput::Vectors { param, width, .. } if *width as u64 != info.width => {
            let complaint =
                format_args!("has vectors of {width} values, and the model's have {}", info.width);
            Err(RefusalKind::Invalid.of(param, complaint))
        }
        _ => Ok(()),
    }
}

/// Bytes that give their room back when the last job that has them ends.
struct Counted {
    data: Bytes,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Counted {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

/// Logs the features of this CPU that the workers' program cannot use.
pub(crate) fn warn_of_unused_features(unused: &[String]) {
    if !unused.is_empty() {
        tracing::warn!(
            "this CPU has {}, which this binary was built without, so it is slower than it could be; \
             use a dynamic build, or rebuild with RUSTFLAGS=\"-C target-cpu=native\"",
            unused.join(", ")
        );
    }
}

/// Every engine would die of an illegal instruction, which names no cause.
fn check_cpu(missing: &[String]) -> Result<(), Error> {
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::Setup(format!(
        "this binary was built for a CPU with {}, which this CPU lacks; use a dynamic build, which picks its \
         code when it runs, or build it on this machine",
        missing.join(", ")
    )))
}
