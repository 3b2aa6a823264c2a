//! A job's life, from its submission to its one end: placing it, handing a split over to its second
//! engine, and running it again or elsewhere after a failure.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use super::{
    effect::{Effect, End},
    engine::{EngineDescription, EngineId, Exit, Route, State, Status},
    job::{ActiveJob, MOST_SENDINGS, Submission},
    placer::{Placer, Work},
    queue::{Action, Policy, Queue, Terms},
};
use crate::{
    host::error::Error,
    shared::{
        device::{Class, Costs},
        ipc::Report,
        job::{Completion, Event, FinishReason, Job, JobId, Purpose},
    },
};

/// What the end of a process means for its engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ExitKind {
    Unloaded,
    /// Its device had no memory for it. It is loaded again once the idle engines there have gone.
    CrowdedOut,
    Failed,
}

/// After every input, and at [`Self::next_deadline`], call [`Self::poll`] until it gives nothing.
#[derive(Debug)]
pub(crate) struct Scheduler {
    queue: Queue,
    placer: Placer,
    jobs: BTreeMap<JobId, ActiveJob>,
    /// The engines that take no new jobs, and that go once no job may use them.
    retired: BTreeSet<EngineId>,
    is_closed: bool,
    effects: VecDeque<Effect>,
}

impl Scheduler {
    pub(crate) fn new(policy: Policy) -> Self {
        Self {
            queue: Queue::new(policy),
            placer: Placer::default(),
            jobs: BTreeMap::new(),
            retired: BTreeSet::new(),
            is_closed: false,
            effects: VecDeque::new(),
        }
    }

    /// Adds an engine, with its costs if an earlier run stored them. That loads nothing.
    pub(crate) fn register(&mut self, description: EngineDescription, costs: Option<Costs>) -> EngineId {
        let model = description.model.clone();
        let id = self.queue.register(description);
        self.placer.register(id, model, costs);
        id
    }

    /// The engine goes once the jobs that have it among their routes have ended.
    pub(crate) fn retire(&mut self, engine: EngineId) {
        if self.queue.contains(engine) {
            self.queue.set_pinned(engine, false);
            self.retired.insert(engine);
        }
    }

    pub(crate) fn set_pinned(&mut self, engine: EngineId, is_pinned: bool) {
        if self.takes_jobs(engine) {
            self.queue.set_pinned(engine, is_pinned);
        }
    }

    pub(crate) fn is_pinned(&self, engine: EngineId) -> bool {
        self.queue.is_pinned(engine)
    }

    /// Ids must rise in order of arrival. A job that is refused here gets no [`Effect::Ended`].
    pub(crate) fn submit(
        &mut self,
        id: JobId,
        mut submission: Submission,
        now: Instant,
    ) -> Result<(), Error> {
        if self.is_closed {
            return Err(Error::Stopping);
        }
        if !submission.job.can_be_split() {
            for route in &mut submission.routes {
                route.prefill = route.decode;
            }
        }
        submission.routes.retain(|route| route.engines().into_iter().all(|engine| self.takes_jobs(engine)));
        let Some(first_choice) = submission.routes.first() else {
            return Err(Error::Setup("the model was dropped before this request was queued".into()));
        };
        let shared = submission.beside.and_then(|first| self.jobs.get(&first)).map(|first| first.route);
        let is_open = |route: &Route| {
            // A benchmark has had its place in the queue, as a lease.
            let has_place = submission.job.purpose().is_bench() || self.queue.admits(route.prefill);
            has_place && shared.is_none_or(|shared| shared == *route)
        };
        let open: Vec<Route> = submission.routes.iter().copied().filter(is_open).collect();
        if open.is_empty() {
            self.effects.push_back(Effect::Rejected(first_choice.prefill));
            return Err(Error::QueueFull(self.queue.policy.max_queue));
        }
        let work = self.place(&submission.job, &open, now);
        self.begin(id, ActiveJob::new(submission, work), &open, now);
        for engine in open.iter().flat_map(|route| route.engines()) {
            if self.queue.health(engine).is_due_for_a_reload(now) {
                self.queue.preload(engine);
            }
        }
        Ok(())
    }

    /// Queues a lease on the whole machine, under an id like a job's. [`Self::cancel`] ends it.
    pub(crate) fn lease(&mut self, id: JobId) -> Result<(), Error> {
        if self.is_closed {
            return Err(Error::Stopping);
        }
        if self.queue.is_full() {
            return Err(Error::QueueFull(self.queue.policy.max_queue));
        }
        self.queue.lease(id);
        Ok(())
    }

    /// Ends a job or a lease, unless it has ended already.
    pub(crate) fn cancel(&mut self, id: JobId) {
        self.stop(id, End::Cancelled);
    }

    /// Ends a job for which the supervisor could not do what an effect asked.
    pub(crate) fn fail(&mut self, id: JobId, error: Error) {
        self.stop(id, End::Failed(error));
    }

    /// Fails every job and every lease that waits, and refuses all later ones.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
        while let Some(&id) = self.jobs.keys().next() {
            self.fail(id, Error::Stopping);
        }
        self.effects.extend(self.queue.take_waiting_leases().into_iter().map(Effect::LeaseRefused));
    }

    /// `calibration` is what the engine measured of itself, if it was asked to.
    pub(crate) fn handle_loaded(&mut self, engine: EngineId, time: Duration, calibration: Option<Costs>) {
        self.queue.handle_loaded(engine);
        self.placer.handle_loaded(engine, time, calibration);
    }

    /// The sensors say whether the hardware that the engine computes on is hot.
    pub(crate) fn handle_heat(&mut self, engine: EngineId, is_hot: bool, now: Instant) {
        self.placer.handle_heat(engine, is_hot, now);
    }

    pub(crate) fn handle_report(&mut self, engine: EngineId, report: Report, now: Instant) {
        self.queue.health_mut(engine).handle_report();
        if let Some((mut tokens, time)) = report.step {
            self.placer.handle_step(engine, tokens, time, now);
            for job in self.jobs.values_mut().filter(|job| job.engine() == engine) {
                tokens -= job.work.evaluate(tokens);
            }
        }
        if let Some(digests) = report.cached {
            self.placer.handle_cached(engine, digests);
        }
        for (id, event) in report.events {
            self.handle_event(engine, id, event, now);
        }
    }

    pub(crate) fn handle_exit(&mut self, engine: EngineId, exit: &Exit, now: Instant) -> ExitKind {
        let state = self.queue.state(engine);
        self.placer.handle_cached(engine, Vec::new());
        if state == State::Loading && exit.is_out_of_memory() && self.queue.make_room_on_device(engine) {
            return ExitKind::CrowdedOut;
        }
        let was_sent = self.queue.jobs_of(engine);
        let failed = self.queue.handle_exit(engine, &exit.cause, now);
        if state == State::Unloading {
            return ExitKind::Unloaded;
        }
        let error = failure(self.queue.description(engine), state, exit);
        let stranded = self.jobs.iter().filter(|(_, job)| job.engine() == engine).map(|(&id, _)| id);
        for id in Vec::from_iter(stranded) {
            let job = self.jobs.get_mut(&id).expect("the job is active");
            let has_failed = failed.contains(&id) || was_sent.contains(&id) && job.sendings >= MOST_SENDINGS;
            // One that kills engines before it starts is known only by being there each time.
            job.is_suspect |= was_sent.contains(&id) && (has_failed || job.sendings > 1);
            let chance = if state == State::Loading { &mut job.may_reload } else { &mut job.may_retry };
            let may_run_again = has_failed && exit.has_died && !job.has_output && *chance;
            let others = Vec::from_iter(job.routes.iter().copied().filter(|route| !route.uses(engine)));
            if !job.has_output && !others.is_empty() {
                self.fall_back(id, others, now);
            } else if !has_failed {
                // It had not started, so it waits for the engine to be loaded again.
                self.enqueue(id);
            } else if may_run_again {
                *chance = false;
                self.retry(id, &error, now);
            } else {
                self.end(id, End::Failed(error.clone()));
            }
        }
        ExitKind::Failed
    }

    /// The next thing to do. The supervisor may give further inputs between two effects.
    pub(crate) fn poll(&mut self, now: Instant) -> Option<Effect> {
        if self.effects.is_empty() {
            self.dismiss_retired();
            for action in self.queue.poll(now) {
                let effect = self.effect_of(action);
                self.effects.push_back(effect);
            }
        }
        self.effects.pop_front()
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.queue.next_deadline()
    }

    pub(crate) fn status(&self, engine: EngineId) -> Status {
        self.queue.status(engine)
    }

    /// The costs that are worth storing. There are none before calibration.
    pub(crate) fn costs(&self, engine: EngineId) -> Option<Costs> {
        self.placer.usual_costs(engine)
    }

    /// An engine of these routes that has yet to be calibrated, and has not failed.
    pub(crate) fn unmeasured(&self, routes: &[Route], now: Instant) -> Option<EngineId> {
        routes.iter().flat_map(|route| route.engines()).find(|&engine| {
            self.takes_jobs(engine)
                && self.costs(engine).is_none()
                && !self.queue.health(engine).is_passed_over(now)
        })
    }

    fn handle_event(&mut self, engine: EngineId, id: JobId, event: Event, now: Instant) {
        // Events may still come for a job that was just cancelled.
        let Some(job) = self.jobs.get_mut(&id) else { return };
        job.observe(&event);
        match &event {
            Event::Failed(cause) => return self.fail(id, Error::FormatFailed(cause.clone())),
            Event::NotNumbers => {
                return self.fail(id, Error::NotNumbers(self.queue.description(engine).model.clone()));
            }
            Event::Finished(completion) => {
                if job.job.purpose() == Purpose::Answer && completion.reason != FinishReason::Length {
                    self.placer.handle_reply(engine, completion.generated_tokens);
                }
                self.queue.health_mut(engine).handle_finished();
                return self.end(id, End::Finished(engine, *completion));
            }
            Event::Saved { cached_tokens, time } if job.job.only_stage().is_some() => {
                let completion = Completion::of_prefill(job.job.prompt_tokens(), *cached_tokens, *time);
                return self.end(id, End::Finished(engine, completion));
            }
            Event::NotMoved(cause) if job.job.only_stage().is_some() => {
                let model = self.queue.description(engine).model.clone();
                return self.end(id, End::Failed(Error::NotMoved { model, cause: cause.clone() }));
            }
            Event::NotMoved(cause) => {
                self.effects.push_back(Effect::Progress { id, engine, event: event.clone() });
                return self.give_up_split(engine, id, cause.clone(), now);
            }
            Event::Started => self.queue.handle_started(engine, id),
            Event::Saved { .. } => {
                self.queue.remove(id);
                self.enqueue(id);
            }
            _ => {}
        }
        self.effects.push_back(Effect::Progress { id, engine, event });
    }

    /// Runs a job whole, if it may be, after its sequence could not be saved or restored.
    fn give_up_split(&mut self, engine: EngineId, id: JobId, cause: String, now: Instant) {
        self.queue.health_mut(engine).handle_not_moved();
        let job = self.jobs.get_mut(&id).expect("the job is active");
        let wholes = job.routes_where(|route| !route.is_split());
        if job.has_output || wholes.is_empty() {
            let model = self.queue.description(engine).model.clone();
            return self.end(id, End::Failed(Error::NotMoved { model, cause }));
        }
        job.warnings.push(format!("a split was given up: {cause}"));
        self.fall_back(id, wholes, now);
    }

    /// Begins a job again on one of these routes, and keeps it to them from now on.
    fn fall_back(&mut self, id: JobId, routes: Vec<Route>, now: Instant) {
        let mut job = self.take(id);
        self.effects.push_back(Effect::FellBack(job.engine()));
        job.warnings.extend(self.passed_over(&job.routes, now));
        job.routes = routes;
        self.begin_again(id, job, now);
    }

    fn retry(&mut self, id: JobId, error: &Error, now: Instant) {
        let mut job = self.take(id);
        job.warnings.push(format!("the request was run again: {error}"));
        self.begin_again(id, job, now);
    }

    fn begin_again(&mut self, id: JobId, mut job: ActiveJob, now: Instant) {
        let routes = job.routes.clone();
        job.work = self.place(&job.job, &routes, now);
        job.route = job.work.route;
        self.begin(id, job, &routes, now);
    }

    fn place(&mut self, job: &Job, routes: &[Route], now: Instant) -> Work {
        let earlier = Vec::from_iter(self.jobs.values().map(|job| job.work));
        self.placer.place(job, routes, &earlier, &self.queue, now)
    }

    /// Queues a job on the route that was chosen for it from `choices`.
    fn begin(&mut self, id: JobId, job: ActiveJob, choices: &[Route], now: Instant) {
        let route = job.route;
        let mut warnings = job.warnings.clone();
        if choices.len() > 1 {
            warnings.extend(self.passed_over(choices, now).filter(|warning| !job.warnings.contains(warning)));
        }
        self.effects.push_back(Effect::Placed { id, route, warnings });
        self.jobs.insert(id, job);
        self.enqueue(id);
        if route.is_split() {
            self.queue.preload(route.decode);
        }
    }

    fn enqueue(&mut self, id: JobId) {
        let job = &self.jobs[&id];
        let terms = Terms {
            is_exempt_from_leases: job.job.purpose().is_bench(),
            runs_alone: job.is_suspect,
            request: job.follows.unwrap_or(id),
        };
        self.queue.submit(id, job.engine(), terms);
    }

    /// A warning for each engine of these routes that has failed.
    fn passed_over(&self, routes: &[Route], now: Instant) -> impl Iterator<Item = String> {
        let engines = BTreeSet::from_iter(routes.iter().flat_map(|route| route.engines()));
        engines.into_iter().filter(move |&engine| self.queue.health(engine).is_passed_over(now)).map(
            |engine| {
                let device = &self.queue.description(engine).device;
                format!("`{device}` was passed over because it failed: {}", self.queue.health(engine).cause())
            },
        )
    }

    /// Ends a job that an engine may still be working on.
    fn stop(&mut self, id: JobId, end: End) {
        if let Some(engine) = self.queue.remove(id) {
            self.effects.push_back(Effect::Cancel { id, engine });
        }
        if self.jobs.contains_key(&id) {
            self.end(id, end);
        }
    }

    fn end(&mut self, id: JobId, end: End) {
        self.take(id);
        self.effects.push_back(Effect::Ended(id, end));
    }

    fn take(&mut self, id: JobId) -> ActiveJob {
        self.queue.remove(id);
        self.jobs.remove(&id).expect("the job is active")
    }

    fn takes_jobs(&self, engine: EngineId) -> bool {
        self.queue.contains(engine) && !self.retired.contains(&engine)
    }

    fn dismiss_retired(&mut self) {
        for engine in self.retired.clone() {
            if !self.jobs.values().any(|job| job.may_use(engine)) && self.queue.dismiss(engine) {
                self.placer.remove(engine);
                self.retired.remove(&engine);
                self.effects.push_back(Effect::Removed(engine));
            }
        }
    }

    fn effect_of(&mut self, action: Action) -> Effect {
        match action {
            Action::Load(engine) => {
                Effect::Load { engine, is_restart: self.queue.health(engine).has_failed() }
            }
            Action::Unload(engine) => Effect::Unload(engine),
            Action::Kill(engine) => Effect::Kill(engine),
            Action::LeaseGranted(id) => Effect::LeaseGranted(id),
            Action::Send(id, engine) => {
                let job = self.jobs.get_mut(&id).expect("the job is active");
                job.sendings += 1;
                Effect::Send { id, engine, job: job.job.clone(), phase: job.phase() }
            }
        }
    }
}

/// The error of a job whose engine ended in this state.
fn failure(engine: &EngineDescription, state: State, exit: &Exit) -> Error {
    let model = engine.model.clone();
    let cause = exit.cause.clone();
    let error = if state == State::Loading {
        Error::Load { model, cause }
    } else {
        Error::WorkerDied { model, cause }
    };
    if engine.device == Class::Cpu.name() {
        error
    } else {
        Error::DeviceFailed { device: engine.device.clone(), error: error.into() }
    }
}
