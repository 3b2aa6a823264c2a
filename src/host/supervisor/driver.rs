//! The task that owns the scheduler: it tells it what happens, and carries out its effects.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::join_all};
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::{mpsc, oneshot};

use super::{
    engine_process::ProcessEvent,
    engine_record::EngineRecord,
    heat_watch::HeatWatch,
    launcher::Launcher,
    message::{Mailbox, Message},
    progress::Placement,
    timeline::Timeline,
};
use crate::{
    host::{
        error::Error,
        scheduler::{Effect, End, EngineId, Phase, Policy, Route, Scheduler, State},
        telemetry::Metrics,
    },
    shared::{
        device::{Heat, Sensors},
        ipc::Command,
        job::{Event, Handover, JobId, Stage},
    },
};

struct Driver {
    scheduler: Scheduler,
    step_timeout: Option<Duration>,
    launcher: Launcher,
    metrics: Arc<Metrics>,
    sensors: Sensors,
    heat_watch: Option<HeatWatch>,
    work_dir: PathBuf,
    /// It is weak, so that the engines' processes do not keep the driver alive.
    mailbox: mpsc::WeakUnboundedSender<Message>,
    engines: BTreeMap<EngineId, EngineRecord>,
    timelines: HashMap<JobId, Timeline>,
    /// The sequence of each split job, until it has moved. Dropping the path removes the file.
    sequence_files: HashMap<JobId, (Handover, TempPath)>,
    waiting_leases: HashMap<JobId, oneshot::Sender<Result<(), Error>>>,
}

pub(super) fn spawn(
    policy: Policy,
    launcher: Launcher,
    metrics: Arc<Metrics>,
    sensors: Sensors,
    work_dir: PathBuf,
) -> Mailbox {
    let (mailbox, messages) = mpsc::unbounded_channel();
    let driver = Driver {
        scheduler: Scheduler::new(policy),
        step_timeout: policy.step_timeout,
        launcher,
        metrics,
        sensors,
        heat_watch: None,
        work_dir,
        mailbox: mailbox.downgrade(),
        engines: BTreeMap::new(),
        timelines: HashMap::new(),
        sequence_files: HashMap::new(),
        waiting_leases: HashMap::new(),
    };
    tokio::spawn(driver.run(messages));
    mailbox
}

impl Driver {
    async fn run(mut self, mut messages: mpsc::UnboundedReceiver<Message>) {
        loop {
            let message = match self.scheduler.next_deadline() {
                Some(deadline) => tokio::time::timeout_at(deadline.into(), messages.recv()).await,
                None => Ok(messages.recv().await),
            };
            match message {
                Ok(Some(message)) => self.handle(message),
                Ok(None) => return,
                Err(_deadline) => {}
            }
            self.apply_effects();
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Register(registration, costs, reply) => {
                let id = self.scheduler.register(registration.description(), costs);
                self.engines.insert(id, EngineRecord::new(*registration, &self.metrics));
                // If the caller has left, nobody else could retire the engine.
                if reply.send(id).is_err() {
                    self.scheduler.retire(id);
                }
            }
            Message::Retire(engine) => self.scheduler.retire(engine),
            Message::SetPinned(engine, is_pinned) => self.scheduler.set_pinned(engine, is_pinned),
            Message::Submit(id, submission, timeline, reply) => {
                let accepted = self.scheduler.submit(id, submission, Instant::now());
                if accepted.is_ok() {
                    self.timelines.insert(id, *timeline);
                }
                // By the time that the client has its answer, the job is placed and counted.
                self.apply_effects();
                _ = reply.send(accepted);
            }
            Message::Lease(id, reply) => match self.scheduler.lease(id) {
                Ok(()) => _ = self.waiting_leases.insert(id, reply),
                Err(error) => _ = reply.send(Err(error)),
            },
            Message::Cancel(id) => {
                self.waiting_leases.remove(&id);
                self.scheduler.cancel(id);
            }
            Message::Unmeasured(routes, reply) => {
                _ = reply.send(self.scheduler.unmeasured(&routes, Instant::now()))
            }
            Message::Engines(reply) => {
                let engines = self.engines.iter();
                _ = reply.send(engines.map(|(&id, engine)| engine.status(id, &self.scheduler)).collect());
            }
            Message::Close => self.scheduler.close(),
            Message::Flush(reply) => {
                let ready =
                    self.engines.iter().filter(|&(&id, _)| self.scheduler.status(id).state == State::Ready);
                let flushed = join_all(ready.filter_map(|(_, engine)| engine.flush()));
                tokio::spawn(flushed.map(|_| _ = reply.send(())));
            }
            Message::Process(engine, event) => self.handle_process_event(engine, event),
            Message::Heat(heat) if self.heat_watch.is_some() => self.handle_heat(&heat),
            // It was on its way when the watch ended.
            Message::Heat(_) => {}
            #[cfg(test)]
            Message::BreakDown => panic!("a test has asked the driver to break down"),
        }
    }

    fn handle_process_event(&mut self, id: EngineId, event: ProcessEvent) {
        let engine = self.engines.get_mut(&id).expect("an engine outlives its process");
        match event {
            ProcessEvent::Spawned { pid } => {
                engine.pid = pid;
                self.update_heat_watch();
            }
            ProcessEvent::Loaded(loaded) => {
                self.scheduler.handle_loaded(id, loaded.time, loaded.costs);
                engine.handle_loaded(loaded);
            }
            ProcessEvent::Report(report) => {
                engine.occupancy = report.occupancy.unwrap_or(engine.occupancy);
                self.scheduler.handle_report(id, report, Instant::now());
            }
            ProcessEvent::Exited(exit) => {
                engine.store(self.scheduler.costs(id));
                let kind = self.scheduler.handle_exit(id, &exit, Instant::now());
                engine.handle_exit(kind, &exit.cause);
                self.update_heat_watch();
            }
        }
    }

    /// Heat matters only where there is a choice of lanes, and a server with no engine must not wake a phone.
    fn update_heat_watch(&mut self) {
        let has_choice = self.engines.values().any(|engine| !engine.registration.spec.lane.is_cpu());
        let is_wanted = has_choice && self.engines.values().any(|engine| engine.pid.is_some());
        if is_wanted && self.heat_watch.is_none() {
            self.heat_watch = Some(HeatWatch::start(self.sensors.clone(), self.mailbox.clone()));
        } else if !is_wanted && self.heat_watch.take().is_some() {
            self.handle_heat(&Heat::default());
        }
    }

    fn handle_heat(&mut self, heat: &Heat) {
        for (&id, engine) in &mut self.engines {
            let is_hot = engine.registration.spec.lane.local_classes().any(|class| heat.is_class_hot(class));
            engine.handle_heat(is_hot);
            self.scheduler.handle_heat(id, is_hot, Instant::now());
        }
    }

    fn apply_effects(&mut self) {
        while let Some(effect) = self.scheduler.poll(Instant::now()) {
            self.apply(effect);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Load { engine, is_restart } => self.load(engine, is_restart),
            Effect::Unload(engine) => self.engine(engine).unload(),
            Effect::Kill(engine) => {
                let limit = self.step_timeout.unwrap_or_default();
                self.engine(engine)
                    .kill(format!("it hung: a step took longer than the --step-timeout of {limit:?}"));
            }
            Effect::Removed(engine) => _ = self.engines.remove(&engine),
            Effect::Placed { id, route, warnings } => self.placed(id, route, warnings),
            Effect::Send { id, engine, job, phase } => {
                let file = || self.sequence_files[&id].0.clone();
                let stage = match phase {
                    Phase::Whole => job.only_stage().cloned().unwrap_or(Stage::Whole),
                    Phase::Prefill => Stage::Prefill(file()),
                    Phase::Decode => Stage::Decode(file()),
                };
                self.engine(engine).send(Command::Run(id, job, stage));
            }
            Effect::Cancel { id, engine } => self.engine(engine).send(Command::Cancel(id)),
            Effect::Progress { id, engine, event } => {
                match &event {
                    Event::Token(_) => _ = self.sequence_files.remove(&id),
                    Event::NotMoved(cause) => tracing::warn!("{}: {cause}", self.engine(engine).name()),
                    _ => {}
                }
                self.timeline(id).observe(event);
            }
            Effect::Ended(id, end) => self.ended(id, end),
            Effect::LeaseGranted(id) => self.answer_lease(id, Ok(())),
            Effect::LeaseRefused(id) => self.answer_lease(id, Err(Error::Stopping)),
            Effect::Rejected(engine) => self.engine(engine).metrics.rejections.inc(),
            Effect::FellBack(engine) => self.engine(engine).metrics.fallbacks.inc(),
        }
    }

    fn load(&mut self, id: EngineId, is_restart: bool) {
        let mailbox = self.mailbox.clone();
        let tell = move |event| {
            if let Some(mailbox) = mailbox.upgrade() {
                _ = mailbox.send(Message::Process(id, event));
            }
        };
        let engine = self.engines.get_mut(&id).expect("the engine is registered");
        if is_restart {
            engine.metrics.restarts.inc();
        }
        engine.spawn(self.launcher.clone(), self.scheduler.costs(id).is_some(), self.step_timeout, tell);
    }

    fn placed(&mut self, id: JobId, route: Route, warnings: Vec<String>) {
        let [first, last] = route.engines().map(|engine| &self.engines[&engine].registration);
        let model = last.model.clone();
        let device =
            if route.is_split() { format!("{}+{}", first.device, last.device) } else { last.device.clone() };
        let lane = if first.spec.lane.is_cpu() { &last.spec.lane } else { &first.spec.lane }.clone();
        let timeline = self.timelines.get_mut(&id).expect("the job has not ended");
        timeline.placed(Placement { model: model.clone(), device, route, lane, warnings }, &self.metrics);

        self.sequence_files.remove(&id);
        if route.is_split() {
            match self.create_sequence_file() {
                Ok(file) => _ = self.sequence_files.insert(id, file),
                Err(error) => self.scheduler.fail(id, Error::NotMoved { model, cause: error.to_string() }),
            }
        }
    }

    fn ended(&mut self, id: JobId, end: End) {
        self.sequence_files.remove(&id);
        let timeline = self.timelines.remove(&id).expect("a job ends once");
        match end {
            End::Finished(engine, completion) => {
                let costs = self.scheduler.costs(engine);
                self.engine(engine).store_now_and_then(costs);
                timeline.finished(completion);
            }
            End::Failed(error) => timeline.failed(error),
            End::Cancelled => timeline.cancelled(),
        }
    }

    fn answer_lease(&mut self, id: JobId, answer: Result<(), Error>) {
        if let Some(reply) = self.waiting_leases.remove(&id) {
            _ = reply.send(answer);
        }
    }

    fn create_sequence_file(&self) -> io::Result<(Handover, TempPath)> {
        fs::create_dir_all(&self.work_dir)?;
        let path = NamedTempFile::new_in(&self.work_dir)?.into_temp_path();
        Ok((Handover::new(path.to_path_buf()), path))
    }

    fn engine(&mut self, id: EngineId) -> &mut EngineRecord {
        self.engines.get_mut(&id).expect("the engine is registered")
    }

    fn timeline(&mut self, id: JobId) -> &mut Timeline {
        self.timelines.get_mut(&id).expect("the job has not ended")
    }
}
