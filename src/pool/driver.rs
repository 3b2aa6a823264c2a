//! The task that owns the scheduler: it feeds it what happens, and does what it says.

use std::{collections::HashMap, sync::Arc, time::Instant};

use tokio::sync::{mpsc, oneshot};

use super::{
    PoolError,
    child::Launcher,
    engine_process::{EngineProcess, News},
    ticket::Timeline,
};
use crate::{
    metrics::EngineMetrics,
    protocol::{Command, EngineSpec, Event, Job, JobId},
    scheduler::{Action, EngineId, Policy, QueueFull, Scheduler, State, Status},
};

pub(super) struct Registration {
    pub model: String,
    pub spec: EngineSpec,
    pub memory: u64,
    pub metrics: Arc<EngineMetrics>,
}

#[derive(Debug)]
pub(crate) struct EngineStatus {
    pub model: String,
    pub pid: Option<u32>,
    pub spec: EngineSpec,
    pub memory: u64,
    pub status: Status,
}

/// A job, from its acceptance to its end.
pub(super) struct Tracked {
    /// Kept, to be sent again if its engine dies before starting it.
    pub job: Job,
    pub timeline: Timeline,
}

enum Input {
    Register(Registration, oneshot::Sender<EngineId>),
    Submit(JobId, EngineId, Tracked, oneshot::Sender<Result<(), PoolError>>),
    Cancel(JobId),
    List(oneshot::Sender<Vec<EngineStatus>>),
    News(EngineId, News),
}

/// The driver, and with it every engine, ends when the last handle is dropped.
#[derive(Clone)]
pub(super) struct Handle(mpsc::UnboundedSender<Input>);

impl Handle {
    pub(super) async fn register(&self, registration: Registration) -> EngineId {
        self.ask(|reply| Input::Register(registration, reply)).await
    }

    pub(super) async fn submit(&self, id: JobId, engine: EngineId, job: Tracked) -> Result<(), PoolError> {
        self.ask(|reply| Input::Submit(id, engine, job, reply)).await
    }

    /// Does nothing to a job that has ended.
    pub(super) fn cancel(&self, id: JobId) {
        _ = self.0.send(Input::Cancel(id));
    }

    pub(super) async fn engines(&self) -> Vec<EngineStatus> {
        self.ask(Input::List).await
    }

    async fn ask<T>(&self, input: impl FnOnce(oneshot::Sender<T>) -> Input) -> T {
        let (reply, answer) = oneshot::channel();
        _ = self.0.send(input(reply));
        answer.await.expect("the driver lives as long as its handles")
    }
}

struct Engine {
    registration: Registration,
    process: Option<EngineProcess>,
    pid: Option<u32>,
    /// What the gauges hold for it. A replaced file's engine shares them with its successor.
    counted: (i64, i64),
}

pub(super) struct Driver {
    scheduler: Scheduler,
    max_queue: usize,
    launcher: Launcher,
    inputs: mpsc::WeakUnboundedSender<Input>,
    engines: Vec<Engine>,
    jobs: HashMap<JobId, Tracked>,
}

impl Driver {
    pub(super) fn spawn(policy: Policy, launcher: Launcher) -> Handle {
        let (sender, inputs) = mpsc::unbounded_channel();
        let driver = Self {
            scheduler: Scheduler::new(policy),
            max_queue: policy.max_queue,
            launcher,
            inputs: sender.downgrade(),
            engines: Vec::new(),
            jobs: HashMap::new(),
        };
        tokio::spawn(driver.run(inputs));
        Handle(sender)
    }

    async fn run(mut self, mut inputs: mpsc::UnboundedReceiver<Input>) {
        loop {
            let input = match self.scheduler.next_deadline() {
                Some(deadline) => tokio::time::timeout_at(deadline.into(), inputs.recv()).await,
                None => Ok(inputs.recv().await),
            };
            match input {
                Ok(Some(input)) => self.handle(input),
                Ok(None) => return,
                Err(_deadline) => {}
            }
            for action in self.scheduler.poll(Instant::now()) {
                self.act(action);
            }
            self.update_gauges();
        }
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Register(registration, reply) => {
                _ = reply.send(self.scheduler.register(registration.memory, registration.spec.slots));
                self.engines.push(Engine { registration, process: None, pid: None, counted: (0, 0) });
            }
            Input::Submit(id, engine, job, reply) => match self.scheduler.submit(id, engine) {
                Ok(()) => {
                    self.jobs.insert(id, job);
                    _ = reply.send(Ok(()));
                }
                Err(QueueFull) => {
                    self.engines[engine].registration.metrics.rejections.inc();
                    _ = reply.send(Err(PoolError::QueueFull(self.max_queue)));
                }
            },
            Input::Cancel(id) => {
                if let Some(job) = self.jobs.remove(&id) {
                    job.timeline.cancelled();
                }
                if let Some(engine) = self.scheduler.remove(id) {
                    self.command(engine, Command::Cancel(id));
                }
            }
            Input::List(reply) => _ = reply.send(self.list()),
            Input::News(engine, news) => self.handle_news(engine, news),
        }
    }

    fn handle_news(&mut self, engine: EngineId, news: News) {
        match news {
            News::Spawned { pid } => self.engines[engine].pid = pid,
            News::Loaded => {
                tracing::info!("{}: loaded", self.engines[engine].registration.model);
                self.scheduler.handle_loaded(engine);
            }
            News::Report(report) => {
                report.into_iter().for_each(|(id, event)| self.handle_event(engine, id, event))
            }
            News::Exited { cause } => self.handle_exit(engine, cause),
        }
    }

    fn handle_event(&mut self, engine: EngineId, id: JobId, event: Event) {
        // Events may still come for a job that was just cancelled.
        let Some(job) = self.jobs.get_mut(&id) else { return };
        match event {
            Event::Started => {
                job.timeline.started();
                self.scheduler.handle_started(engine, id);
            }
            Event::Token(text) => job.timeline.token(text),
            Event::Finished(completion) => {
                job.timeline.finished(completion);
                self.jobs.remove(&id);
                self.scheduler.remove(id);
            }
        }
    }

    fn handle_exit(&mut self, id: EngineId, cause: String) {
        let engine = &mut self.engines[id];
        (engine.process, engine.pid) = (None, None);
        let model = engine.registration.model.clone();
        let state = self.scheduler.status(id).state;
        if state == State::Unloading {
            tracing::info!("{model}: unloaded");
        } else {
            tracing::error!("{model}: the engine ended: {cause}");
        }
        let error = if state == State::Loading {
            PoolError::Load { model, cause }
        } else {
            PoolError::WorkerDied { model, cause }
        };
        for job in self.scheduler.handle_exit(id).iter().filter_map(|job| self.jobs.remove(job)) {
            job.timeline.failed(error.clone());
        }
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Load(id) => {
                let inputs = self.inputs.clone();
                let tell = move |news| {
                    if let Some(inputs) = inputs.upgrade() {
                        _ = inputs.send(Input::News(id, news));
                    }
                };
                let spec = self.engines[id].registration.spec.clone();
                self.engines[id].process = Some(EngineProcess::spawn(self.launcher.clone(), spec, tell));
            }
            Action::Unload(id) => self.engines[id].process = None,
            Action::Send(job, engine) => self.command(engine, Command::Run(job, self.jobs[&job].job.clone())),
        }
    }

    fn command(&self, engine: EngineId, command: Command) {
        if let Some(process) = &self.engines[engine].process {
            process.send(command);
        }
    }

    fn list(&self) -> Vec<EngineStatus> {
        let statuses = self.engines.iter().enumerate().map(|(id, engine)| EngineStatus {
            model: engine.registration.model.clone(),
            pid: engine.pid,
            spec: engine.registration.spec.clone(),
            memory: engine.registration.memory,
            status: self.scheduler.status(id),
        });
        statuses.collect()
    }

    fn update_gauges(&mut self) {
        for (id, engine) in self.engines.iter_mut().enumerate() {
            let status = self.scheduler.status(id);
            let (running, waiting) = (status.running as i64, status.waiting as i64);
            engine.registration.metrics.running.add(running - engine.counted.0);
            engine.registration.metrics.waiting.add(waiting - engine.counted.1);
            engine.counted = (running, waiting);
        }
    }
}
