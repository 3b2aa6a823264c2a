//! Queues jobs onto engines, and decides which engines are loaded. A pure state machine.
//!
//! Call [`Scheduler::poll`] after every input and at [`Scheduler::next_deadline`], and carry out its
//! actions in order. Jobs are served in order of arrival. A later job overtakes only where that
//! costs the earlier one nothing: an engine whose memory an earlier job needs takes no later jobs.
//!
//! A hold waits in the same line. Once all that came before it has ended, it is granted, and until it
//! is removed the machine does nothing but its jobs. Devices share memory and heat, so it covers all.

mod health;
mod placement;
mod profile;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use self::health::Health;
pub(crate) use self::placement::{Placer, Route};
use crate::shared::job::JobId;

/// Ids count up from 0, in order of registration.
pub(crate) type EngineId = usize;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Policy {
    pub max_queue: usize,
    pub memory_budget: u64,
    pub keepalive: Option<Duration>,
    /// How long an engine that has jobs may be silent.
    pub step_timeout: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    /// Start the engine's process. Answer with `handle_loaded`, or `handle_exit`.
    Load(EngineId),
    /// End it. Answer with `handle_exit`.
    Unload(EngineId),
    /// The same, at once: it has hung.
    Kill(EngineId),
    Send(JobId, EngineId),
    /// The hold has the machine.
    Grant(JobId),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    Unloaded,
    Loading,
    Ready,
    Unloading,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Status {
    pub state: State,
    pub running: usize,
    /// Jobs in the queue, and those that wait in the engine for room in its cache.
    pub waiting: usize,
}

#[derive(Debug)]
struct Engine {
    memory: u64,
    slots: usize,
    /// What it must have to itself while it is loaded.
    exclusive: Vec<String>,
    state: State,
    /// The jobs sent to it, and whether each has started.
    jobs: BTreeMap<JobId, bool>,
    /// The last job sent since it was loaded.
    newest_job: Option<JobId>,
    idle_since: Option<Instant>,
    /// It is to make room for another engine.
    draining: bool,
    /// It is to be loaded without waiting for a job, if that evicts nothing.
    wanted: bool,
    health: Health,
}

#[derive(Debug)]
pub(crate) struct Scheduler {
    policy: Policy,
    engines: Vec<Engine>,
    queue: BTreeMap<JobId, EngineId>,
    holds: BTreeSet<JobId>,
    granted: Option<JobId>,
    /// The jobs of the hold that is granted.
    held_jobs: BTreeSet<JobId>,
    actions: Vec<Action>,
}

impl Scheduler {
    pub(crate) fn new(policy: Policy) -> Self {
        Self {
            policy,
            engines: Vec::new(),
            queue: BTreeMap::new(),
            holds: BTreeSet::new(),
            granted: None,
            held_jobs: BTreeSet::new(),
            actions: Vec::new(),
        }
    }

    /// Adds an engine that runs `slots` jobs at a time. Its `memory` must be within the budget.
    pub(crate) fn register(&mut self, memory: u64, slots: usize, exclusive: Vec<String>) -> EngineId {
        self.engines.push(Engine {
            memory,
            slots,
            exclusive,
            state: State::Unloaded,
            jobs: BTreeMap::new(),
            newest_job: None,
            idle_since: None,
            draining: false,
            wanted: false,
            health: Health::default(),
        });
        self.engines.len() - 1
    }

    /// Whether a new job may be submitted. One that need not wait may, even when the queue is full.
    pub(crate) fn admits(&self, engine: EngineId) -> bool {
        !self.is_full() || self.holds.is_empty() && self.has_room(engine)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.queue.len() + self.holds.len() >= self.policy.max_queue
    }

    /// Queues a hold, under an id like a job's. [`Self::remove`] ends it.
    pub(crate) fn hold(&mut self, id: JobId) {
        self.holds.insert(id);
    }

    /// Lets a job that was submitted run under the hold that is granted.
    pub(crate) fn exempt(&mut self, job: JobId) {
        self.held_jobs.insert(job);
    }

    /// A job that comes back from another engine takes its old place, however full the queue is.
    pub(crate) fn submit(&mut self, job: JobId, engine: EngineId) {
        self.queue.insert(job, engine);
    }

    /// Says that a job will soon come for this engine.
    pub(crate) fn preload(&mut self, id: EngineId) {
        self.engines[id].wanted |= self.engines[id].state == State::Unloaded;
    }

    /// Forgets a job that has finished or was cancelled. Gives its engine, if it had been sent.
    pub(crate) fn remove(&mut self, job: JobId) -> Option<EngineId> {
        self.queue.remove(&job);
        self.holds.remove(&job);
        self.held_jobs.remove(&job);
        self.granted.take_if(|hold| *hold == job);
        self.engines.iter_mut().position(|engine| engine.jobs.remove(&job).is_some())
    }

    pub(crate) fn handle_started(&mut self, engine: EngineId, job: JobId) {
        self.engines[engine].jobs.entry(job).and_modify(|started| *started = true);
    }

    /// Any report shows that the engine has not hung.
    pub(crate) fn handle_report(&mut self, engine: EngineId) {
        self.engines[engine].health.handle_report();
    }

    pub(crate) fn handle_finished(&mut self, engine: EngineId) {
        self.engines[engine].health.handle_finished();
    }

    pub(crate) fn handle_loaded(&mut self, engine: EngineId) {
        self.engines[engine].state = State::Ready;
    }

    /// The engine's process has ended, for whatever reason. Gives the jobs that fail with it: those
    /// that had started, or, if it could not load, those that waited for it.
    pub(crate) fn handle_exit(&mut self, id: EngineId, now: Instant) -> Vec<JobId> {
        let engine = &mut self.engines[id];
        let state = mem::replace(&mut engine.state, State::Unloaded);
        engine.health.handle_exit(state == State::Unloading, now);
        // An engine that dies again before its next job would be restarted for ever.
        engine.wanted = engine.newest_job.take().is_some() && state == State::Ready;
        engine.idle_since = None;
        if state == State::Loading {
            return self.queue.extract_if(.., |_, engine| *engine == id).map(|(job, _)| job).collect();
        }
        let (started, unstarted): (Vec<_>, _) =
            mem::take(&mut engine.jobs).into_iter().partition(|job| job.1);
        self.queue.extend(unstarted.into_iter().map(|(job, _)| (job, id)));
        started.into_iter().map(|(job, _)| job).collect()
    }

    pub(crate) fn poll(&mut self, now: Instant) -> Vec<Action> {
        self.check_health(now);
        let blocked = self.serve_queue() || !self.holds.is_empty();
        // For the jobs that were just sent.
        self.check_health(now);
        for id in 0..self.engines.len() {
            let engine = &mut self.engines[id];
            let idle = engine.state == State::Ready && engine.jobs.is_empty();
            engine.idle_since = idle.then(|| engine.idle_since.unwrap_or(now));
            if self.expiry(id).is_some_and(|expiry| expiry <= now) {
                self.unload(id);
            } else if self.engines[id].wanted && !blocked && self.can_load(id) {
                self.load(id);
            }
        }
        if let Some(&hold) = self.holds.first().filter(|_| self.granted.is_none() && self.is_still()) {
            self.granted = Some(hold);
            self.actions.push(Action::Grant(hold));
        }
        mem::take(&mut self.actions)
    }

    /// When an engine is next due to be unloaded, started again or given up.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let health =
            self.engines.iter().filter_map(|engine| engine.health.next_deadline(self.policy.step_timeout));
        (0..self.engines.len()).filter_map(|id| self.expiry(id)).chain(health).min()
    }

    pub(crate) fn status(&self, id: EngineId) -> Status {
        let engine = &self.engines[id];
        let running = engine.jobs.values().filter(|&&started| started).count();
        let queued = self.queue.values().filter(|&&engine| engine == id).count();
        Status { state: engine.state, running, waiting: queued + engine.jobs.len() - running }
    }

    fn check_health(&mut self, now: Instant) {
        for (id, engine) in self.engines.iter_mut().enumerate() {
            if engine.health.poll(!engine.jobs.is_empty(), self.policy.step_timeout, now) {
                self.actions.push(Action::Kill(id));
            }
        }
    }

    /// Goes through the queue in order. Tells whether a job waits for its turn to load an engine.
    fn serve_queue(&mut self) -> bool {
        self.engines.iter_mut().for_each(|engine| engine.draining = false);
        let mut blocked = false;
        for (job, id) in self.unheld() {
            if self.has_room(id) {
                self.queue.remove(&job);
                self.engines[id].jobs.insert(job, false);
                self.engines[id].newest_job = Some(job);
                self.actions.push(Action::Send(job, id));
            } else if blocked || self.engines[id].health.rests() {
                continue;
            } else if self.can_load(id) {
                self.load(id);
            } else if matches!(self.engines[id].state, State::Unloaded | State::Unloading) {
                self.evict_for(id);
                blocked = true;
            }
        }
        blocked
    }

    /// The part of the queue that no hold keeps back.
    fn unheld(&self) -> Vec<(JobId, EngineId)> {
        let may_run = |job: &JobId| match self.granted {
            Some(_) => self.held_jobs.contains(job),
            None => self.holds.first().is_none_or(|hold| job < hold),
        };
        self.queue.iter().filter(|(job, _)| may_run(job)).map(|(&job, &engine)| (job, engine)).collect()
    }

    fn is_still(&self) -> bool {
        let rests = |engine: &Engine| {
            engine.jobs.is_empty() && matches!(engine.state, State::Ready | State::Unloaded)
        };
        self.engines.iter().all(rests) && self.unheld().is_empty()
    }

    /// Frees memory and devices for an engine: unloads idle ones, and lets busy ones run dry.
    fn evict_for(&mut self, id: EngineId) {
        let staying = self.memory_of(|state| matches!(state, State::Loading | State::Ready));
        let mut excess = (staying + self.engines[id].memory).saturating_sub(self.policy.memory_budget);
        let mut victims: Vec<_> =
            (0..self.engines.len()).filter(|&id| self.engines[id].state == State::Ready).collect();
        // A draining engine gets no newer job, so it stays the choice until it is idle.
        victims.sort_by_key(|&id| (!self.engines[id].jobs.is_empty(), self.engines[id].newest_job));
        for victim in victims {
            if excess > 0 || self.exclude_each_other(victim, id) {
                excess = excess.saturating_sub(self.engines[victim].memory);
                self.engines[victim].draining = true;
                if self.engines[victim].jobs.is_empty() {
                    self.unload(victim);
                }
            }
        }
    }

    fn has_room(&self, id: EngineId) -> bool {
        let engine = &self.engines[id];
        engine.state == State::Ready && !engine.draining && engine.jobs.len() < engine.slots
    }

    /// Engines load one at a time, and memory counts as free only once its process has ended.
    fn can_load(&self, id: EngineId) -> bool {
        self.engines[id].state == State::Unloaded
            && !self.engines[id].health.rests()
            && self.engines.iter().all(|engine| engine.state != State::Loading)
            && (0..self.engines.len()).all(|other| {
                self.engines[other].state == State::Unloaded || !self.exclude_each_other(id, other)
            })
            && self.memory_of(|state| state != State::Unloaded) + self.engines[id].memory
                <= self.policy.memory_budget
    }

    /// Whether two engines can never be loaded together.
    fn are_rivals(&self, one: EngineId, other: EngineId) -> bool {
        let memory = self.engines[one].memory + self.engines[other].memory;
        one != other && (memory > self.policy.memory_budget || self.exclude_each_other(one, other))
    }

    fn exclude_each_other(&self, one: EngineId, other: EngineId) -> bool {
        self.engines[one].exclusive.iter().any(|held| self.engines[other].exclusive.contains(held))
    }

    fn memory_of(&self, counts: impl Fn(State) -> bool) -> u64 {
        self.engines.iter().filter(|engine| counts(engine.state)).map(|engine| engine.memory).sum()
    }

    fn expiry(&self, id: EngineId) -> Option<Instant> {
        self.engines[id].idle_since?.checked_add(self.policy.keepalive?)
    }

    fn load(&mut self, id: EngineId) {
        self.engines[id].state = State::Loading;
        self.engines[id].wanted = false;
        self.actions.push(Action::Load(id));
    }

    fn unload(&mut self, id: EngineId) {
        self.engines[id].state = State::Unloading;
        self.engines[id].idle_since = None;
        self.actions.push(Action::Unload(id));
    }
}
