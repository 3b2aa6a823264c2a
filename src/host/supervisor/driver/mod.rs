//! The task that owns the scheduler and the placer: it feeds them what happens, and does what they say.

mod engine;
mod handle;
mod jobs;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Instant};

use futures_util::{FutureExt, future::join_all};
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::engine::EngineStatus;
use self::{engine::Engine, handle::Input};
pub(crate) use self::{engine::Registration, handle::Supervisor, jobs::Tracked};
use super::{
    engine_process::{EngineProcess, Exit, News},
    launcher::Launcher,
};
use crate::{
    host::{
        error::Error,
        scheduler::{Action, EngineId, Placer, Policy, Scheduler, State},
        telemetry::Metrics,
    },
    shared::{
        device::{Class, Lane},
        ipc::{Loaded, Report},
        job::JobId,
    },
};

pub(super) struct Driver {
    scheduler: Scheduler,
    placer: Placer,
    policy: Policy,
    is_closed: bool,
    launcher: Launcher,
    metrics: Arc<Metrics>,
    work_dir: PathBuf,
    inputs: mpsc::WeakUnboundedSender<Input>,
    engines: Vec<Engine>,
    jobs: BTreeMap<JobId, Tracked>,
    /// Those that are yet to be granted.
    holds: BTreeMap<JobId, oneshot::Sender<Result<(), Error>>>,
}

impl Supervisor {
    pub(crate) fn spawn(
        policy: Policy,
        launcher: Launcher,
        metrics: Arc<Metrics>,
        work_dir: PathBuf,
    ) -> Supervisor {
        let (sender, inputs) = mpsc::unbounded_channel();
        let driver = Driver {
            scheduler: Scheduler::new(policy),
            placer: Placer::default(),
            policy,
            is_closed: false,
            launcher,
            metrics,
            work_dir,
            inputs: sender.downgrade(),
            engines: Vec::new(),
            jobs: BTreeMap::new(),
            holds: BTreeMap::new(),
        };
        tokio::spawn(driver.run(inputs));
        Supervisor(sender, Arc::default())
    }
}

impl Driver {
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
        }
    }

    fn handle(&mut self, input: Input) {
        match input {
            Input::Register(registration, reply) => {
                let Registration { model, spec, memory, calibration, .. } = &*registration;
                self.placer.register(
                    model,
                    spec.units(),
                    calibration.as_ref().and_then(|stored| stored.read()),
                );
                _ = reply.send(self.scheduler.register(
                    *memory,
                    spec.slots,
                    spec.lanes().map(Lane::servers).concat(),
                ));
                self.engines.push(Engine::new(*registration, &self.metrics));
            }
            Input::Submit(.., reply) | Input::Lease(_, reply) if self.is_closed => {
                _ = reply.send(Err(Error::Stopping));
            }
            Input::Close => self.close(),
            Input::Submit(id, job, reply) => _ = reply.send(self.submit(id, *job)),
            Input::Lease(_, reply) if self.scheduler.is_full() => {
                _ = reply.send(Err(Error::QueueFull(self.policy.max_queue)));
            }
            Input::Lease(id, reply) => {
                self.scheduler.hold(id);
                self.holds.insert(id, reply);
            }
            Input::Cancel(id) => self.cancel(id),
            Input::Unmeasured(routes, reply) => {
                let profile = |engine| self.placer.profile(engine);
                let mut engines = routes.iter().flat_map(|route| route.engines());
                _ = reply.send(engines.find(|&id| {
                    profile(id).usual().is_none() && !profile(id).is_passed_over(Instant::now())
                }));
            }
            Input::List(reply) => {
                let status = |(id, engine): (_, &Engine)| {
                    engine.status(id, self.scheduler.status(id), self.placer.profile(id).usual())
                };
                _ = reply.send(self.engines.iter().enumerate().map(status).collect());
            }
            Input::Flush(reply) => {
                let ready = self
                    .engines
                    .iter()
                    .enumerate()
                    .filter(|&(id, _)| self.scheduler.status(id).state == State::Ready);
                let flushed =
                    join_all(ready.flat_map(|(_, engine)| &engine.process).map(EngineProcess::flush));
                tokio::spawn(flushed.map(|_| _ = reply.send(())));
            }
            Input::News(engine, News::Spawned { pid }) => self.engines[engine].pid = pid,
            Input::News(engine, News::Loaded(loaded)) => self.handle_loaded(engine, loaded),
            Input::News(engine, News::Report(report)) => self.handle_report(engine, report),
            Input::News(engine, News::Exited(exit)) => self.handle_exit(engine, exit),
        }
    }

    fn handle_loaded(&mut self, id: EngineId, Loaded { time, costs, check, setup }: Loaded) {
        let engine = &mut self.engines[id];
        let name = engine.name();
        let canary =
            check.as_ref().map(|check| format!(", and within {:.1}% of the CPU", check.deviation * 100.0));
        tracing::info!("{name}: loaded{}", canary.unwrap_or_default());
        if let Some(check) = check.as_ref().filter(|check| !check.fallbacks.is_empty()) {
            let fallbacks = check.fallbacks.join(", ");
            tracing::warn!(
                "{name}: these fall back to the CPU: {fallbacks}. Q4_0 and Q8_0 suit every device"
            );
        }
        if let Some(costs) = costs {
            tracing::info!(
                "{name}: prefills {:.0} and decodes {:.1} tokens a second",
                costs.token.recip(),
                costs.step.recip()
            );
        }
        (engine.check, engine.setup) = (check, setup);
        engine.metrics.load_time.observe(time.as_secs_f64());
        self.scheduler.handle_loaded(id);
        self.placer.handle_loaded(id, time, costs);
        engine.store(self.placer.profile(id).usual(), false);
    }

    fn handle_report(&mut self, engine: EngineId, Report { events, step, cached, occupancy, .. }: Report) {
        self.scheduler.handle_report(engine);
        self.engines[engine].occupancy = occupancy.unwrap_or(self.engines[engine].occupancy);
        if let Some((tokens, time)) = step {
            self.placer.handle_step(engine, tokens, time, Instant::now());
        }
        if let Some(digests) = cached {
            self.placer.handle_cached(engine, digests);
        }
        events.into_iter().for_each(|(id, event)| self.handle_event(engine, id, event));
    }

    fn handle_exit(&mut self, id: EngineId, Exit { cause, has_died }: Exit) {
        let (engine, state) = (&mut self.engines[id], self.scheduler.status(id).state);
        (engine.process, engine.pid, engine.occupancy) = (None, None, Default::default());
        engine.store(self.placer.profile(id).usual(), false);
        self.placer.handle_exit(id, state, Instant::now());
        let failed = self.scheduler.handle_exit(id, Instant::now());
        if state == State::Unloading {
            return tracing::info!("{}: unloaded", engine.name());
        }
        tracing::error!("{}: the engine ended: {cause}", engine.name());
        engine.failure.clone_from(&cause);
        engine.has_failed = true;
        engine.metrics.engine_failures.inc();
        let model = engine.registration.model.clone();
        let error = if state == State::Loading {
            Error::Load { model, cause }
        } else {
            Error::WorkerDied { model, cause }
        };
        let device = engine.registration.device.clone();
        let error = if device == Class::Cpu.name() {
            error
        } else {
            Error::DeviceFailed { device, error: error.into() }
        };
        self.abandon(id, &failed, &error, has_died);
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
                self.engines[id].spawn(
                    self.launcher.clone(),
                    self.placer.profile(id).usual().is_some(),
                    self.policy.step_timeout,
                    tell,
                );
            }
            Action::Unload(id) => self.engines[id].process.take().into_iter().for_each(EngineProcess::unload),
            Action::Kill(id) => {
                let limit = self.policy.step_timeout.unwrap_or_default();
                let cause = format!("it hung: a step took longer than the --step-timeout of {limit:?}");
                self.engines[id].process.take().into_iter().for_each(|process| process.kill(cause.clone()));
            }
            Action::Grant(id) => _ = self.holds.remove(&id).map(|reply| reply.send(Ok(()))),
            Action::Send(job, engine) => {
                let command = self.jobs.get_mut(&job).expect("it is tracked").command(job);
                self.engines[engine].command(command);
            }
        }
    }
}
