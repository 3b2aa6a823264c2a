//! Queues jobs onto engines, and decides which engines are loaded. It knows a job only by its id.
//!
//! Jobs are served in order of arrival. A later job overtakes only where that costs the earlier one
//! nothing: an engine whose memory an earlier job needs takes no later jobs. There is one exception:
//! while a request has a job in an engine, its others there let the jobs of other requests go first.
//!
//! A lease waits in the same line. Once all that came before it has ended, it is granted, and until it
//! is removed the machine runs only the jobs that are exempt from it. Devices share memory and heat,
//! so a lease covers them all.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    time::{Duration, Instant},
};

use super::{
    engine::{EngineDescription, EngineId, State, Status},
    health::Health,
};
use crate::shared::job::JobId;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Policy {
    pub max_queue: usize,
    pub memory_budget: u64,
    pub keepalive: Option<Duration>,
    /// How long an engine that has jobs may be silent.
    pub step_timeout: Option<Duration>,
}

/// Each becomes the [`Effect`](super::Effect) of the same name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Load(EngineId),
    Unload(EngineId),
    Kill(EngineId),
    Send(JobId, EngineId),
    LeaseGranted(JobId),
}

/// How a job is to be served.
#[derive(Debug, Clone, Copy)]
pub(super) struct Terms {
    /// Whether it may run while a lease is granted.
    pub is_exempt_from_leases: bool,
    /// Whether it must have its engine to itself.
    pub runs_alone: bool,
    /// The first job of its request.
    pub request: JobId,
}

/// An engine as the queue sees it.
#[derive(Debug)]
struct Entry {
    description: EngineDescription,
    state: State,
    /// The jobs sent to it, and whether each has started.
    jobs: BTreeMap<JobId, bool>,
    /// The last job sent since it was loaded.
    newest_job: Option<JobId>,
    idle_since: Option<Instant>,
    /// It is to make room for another engine, or for a job that runs alone.
    is_draining: bool,
    /// It is to be loaded without waiting for a job, if that evicts nothing.
    is_wanted: bool,
    /// It stays loaded while it is idle, is the last to make room for another, and comes back when there is room.
    is_pinned: bool,
    /// Others were unloaded because its device had no memory for it, and it gets one more load.
    has_second_chance: bool,
    health: Health,
}

impl Entry {
    fn is_idle(&self) -> bool {
        self.state == State::Ready && self.jobs.is_empty()
    }

    fn excludes(&self, other: &Self) -> bool {
        self.description.exclusive.iter().any(|name| other.description.exclusive.contains(name))
    }

    fn shares_an_accelerator(&self, other: &Self) -> bool {
        self.description.accelerators.iter().any(|name| other.description.accelerators.contains(name))
    }

    fn expiry(&self, policy: &Policy) -> Option<Instant> {
        self.idle_since?.checked_add(policy.keepalive.filter(|_| !self.is_pinned)?)
    }
}

#[derive(Debug)]
pub(super) struct Queue {
    pub policy: Policy,
    engines: BTreeMap<EngineId, Entry>,
    next_engine: usize,
    /// The jobs that have not been sent, and the engine that each waits for.
    waiting: BTreeMap<JobId, EngineId>,
    leases: BTreeSet<JobId>,
    granted: Option<JobId>,
    /// Of every job, waiting or sent.
    terms: BTreeMap<JobId, Terms>,
    actions: Vec<Action>,
}

impl Queue {
    pub(super) fn new(policy: Policy) -> Self {
        Self {
            policy,
            engines: BTreeMap::new(),
            next_engine: 0,
            waiting: BTreeMap::new(),
            leases: BTreeSet::new(),
            granted: None,
            terms: BTreeMap::new(),
            actions: Vec::new(),
        }
    }

    pub(super) fn register(&mut self, description: EngineDescription) -> EngineId {
        let id = EngineId(self.next_engine);
        self.next_engine += 1;
        let entry = Entry {
            description,
            state: State::Unloaded,
            jobs: BTreeMap::new(),
            newest_job: None,
            idle_since: None,
            is_draining: false,
            is_wanted: false,
            is_pinned: false,
            has_second_chance: false,
            health: Health::default(),
        };
        self.engines.insert(id, entry);
        id
    }

    /// Takes the next step toward forgetting an engine that no job needs. Tells whether it is gone.
    pub(super) fn dismiss(&mut self, id: EngineId) -> bool {
        match self.state(id) {
            State::Unloaded => _ = self.engines.remove(&id),
            State::Ready => self.unload(id),
            State::Loading | State::Unloading => {}
        }
        !self.contains(id)
    }

    /// Whether a new job may be submitted. One that need not wait may, even when the queue is full.
    pub(super) fn admits(&self, engine: EngineId) -> bool {
        !self.is_full() || self.leases.is_empty() && self.has_room(engine)
    }

    pub(super) fn is_full(&self) -> bool {
        self.waiting.len() + self.leases.len() >= self.policy.max_queue
    }

    /// Queues a lease, under an id like a job's. [`Self::remove`] ends it.
    pub(super) fn lease(&mut self, id: JobId) {
        self.leases.insert(id);
    }

    /// Removes the leases that have not been granted, and gives them.
    pub(super) fn take_waiting_leases(&mut self) -> Vec<JobId> {
        self.leases.extract_if(.., |&lease| Some(lease) != self.granted).collect()
    }

    /// A job that comes back from another engine takes its old place, however full the queue is.
    pub(super) fn submit(&mut self, job: JobId, engine: EngineId, terms: Terms) {
        self.waiting.insert(job, engine);
        self.terms.insert(job, terms);
    }

    /// Says that a job will soon come for this engine.
    pub(super) fn preload(&mut self, id: EngineId) {
        let engine = self.entry(id);
        engine.is_wanted |= engine.state == State::Unloaded;
    }

    pub(super) fn set_pinned(&mut self, id: EngineId, is_pinned: bool) {
        let engine = self.entry(id);
        engine.is_pinned = is_pinned;
        engine.is_wanted = is_pinned && engine.state == State::Unloaded;
    }

    pub(super) fn is_pinned(&self, id: EngineId) -> bool {
        self.engines[&id].is_pinned
    }

    /// Forgets a job or a lease. Gives the job's engine, if it had been sent.
    pub(super) fn remove(&mut self, job: JobId) -> Option<EngineId> {
        self.waiting.remove(&job);
        self.leases.remove(&job);
        self.terms.remove(&job);
        self.granted.take_if(|lease| *lease == job);
        self.engines.iter_mut().find_map(|(&id, engine)| engine.jobs.remove(&job).map(|_| id))
    }

    pub(super) fn handle_started(&mut self, engine: EngineId, job: JobId) {
        self.entry(engine).jobs.entry(job).and_modify(|started| *started = true);
    }

    pub(super) fn handle_loaded(&mut self, id: EngineId) {
        let engine = self.entry(id);
        engine.state = State::Ready;
        engine.has_second_chance = false;
        engine.health.handle_loaded();
    }

    /// The engine's process has ended, for whatever reason. Gives the jobs that fail with it: those
    /// that had started, or, if it could not load, those that waited for it.
    pub(super) fn handle_exit(&mut self, id: EngineId, cause: &str, now: Instant) -> Vec<JobId> {
        let engine = self.entry(id);
        let state = mem::replace(&mut engine.state, State::Unloaded);
        match state {
            State::Unloading => engine.health.handle_exit(),
            _ => engine.health.handle_failure(cause, state == State::Loading, now),
        }
        // An engine that dies again before its next job would be restarted for ever.
        engine.is_wanted = engine.newest_job.take().is_some() && state == State::Ready;
        engine.is_wanted |= engine.is_pinned && state == State::Unloading;
        engine.idle_since = None;
        engine.has_second_chance = false;
        if state == State::Loading {
            return self.waiting.extract_if(.., |_, engine| *engine == id).map(|(job, _)| job).collect();
        }
        let mut failed = Vec::new();
        for (job, has_started) in mem::take(&mut engine.jobs) {
            if has_started {
                failed.push(job);
            } else {
                self.waiting.insert(job, id);
            }
        }
        failed
    }

    /// A load has failed for lack of memory. If a job waits for it and idle engines hold its device,
    /// they are unloaded, and it is loaded once more. Otherwise this is false, and does nothing.
    pub(super) fn make_room_on_device(&mut self, id: EngineId) -> bool {
        let engine = &self.engines[&id];
        let holders = self.ids_where(|other| {
            other.shares_an_accelerator(engine) && (other.is_idle() || other.state == State::Unloading)
        });
        if engine.has_second_chance || holders.is_empty() || !self.is_awaited(id) {
            return false;
        }
        for holder in holders {
            if self.state(holder) == State::Ready {
                self.unload(holder);
            }
        }
        let engine = self.entry(id);
        engine.state = State::Unloaded;
        engine.has_second_chance = true;
        engine.health.handle_exit();
        true
    }

    /// Call it after every input and at [`Self::next_deadline`], and carry out its actions in order.
    pub(super) fn poll(&mut self, now: Instant) -> Vec<Action> {
        self.check_health(now);
        let is_blocked = self.serve_waiting() || !self.leases.is_empty();
        // The time limit of the jobs that were just sent starts now.
        self.check_health(now);
        for id in self.ids_where(|_| true) {
            // A second chance lapses when the jobs that it was given for have left.
            let has_second_chance = self.engines[&id].has_second_chance && self.is_awaited(id);
            let engine = self.entry(id);
            engine.has_second_chance = has_second_chance;
            engine.idle_since = engine.is_idle().then(|| engine.idle_since.unwrap_or(now));
            if self.engines[&id].expiry(&self.policy).is_some_and(|expiry| expiry <= now) {
                self.unload(id);
            } else if self.engines[&id].is_wanted && !is_blocked && self.can_load(id) {
                self.load(id);
            }
        }
        if let Some(&lease) = self.leases.first()
            && self.granted.is_none()
            && self.is_quiet()
        {
            self.granted = Some(lease);
            self.actions.push(Action::LeaseGranted(lease));
        }
        mem::take(&mut self.actions)
    }

    /// When an engine is next due to be unloaded, started again or given up.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let deadlines = |engine: &Entry| {
            [engine.expiry(&self.policy), engine.health.next_deadline(self.policy.step_timeout)]
        };
        self.engines.values().flat_map(deadlines).flatten().min()
    }

    pub(super) fn contains(&self, id: EngineId) -> bool {
        self.engines.contains_key(&id)
    }

    /// The jobs that the engine has been sent.
    pub(super) fn jobs_of(&self, id: EngineId) -> Vec<JobId> {
        self.engines[&id].jobs.keys().copied().collect()
    }

    pub(super) fn description(&self, id: EngineId) -> &EngineDescription {
        &self.engines[&id].description
    }

    pub(super) fn state(&self, id: EngineId) -> State {
        self.engines[&id].state
    }

    pub(super) fn health(&self, id: EngineId) -> &Health {
        &self.engines[&id].health
    }

    pub(super) fn health_mut(&mut self, id: EngineId) -> &mut Health {
        &mut self.entry(id).health
    }

    pub(super) fn status(&self, id: EngineId) -> Status {
        let engine = &self.engines[&id];
        let running = engine.jobs.values().filter(|&&started| started).count();
        let queued = self.waiting.values().filter(|&&engine| engine == id).count();
        Status { state: engine.state, running, waiting: queued + engine.jobs.len() - running }
    }

    /// Whether two engines can never be loaded together.
    pub(super) fn are_rivals(&self, one: EngineId, other: EngineId) -> bool {
        let memory = self.description(one).memory + self.description(other).memory;
        one != other
            && (memory > self.policy.memory_budget || self.engines[&one].excludes(&self.engines[&other]))
    }

    fn check_health(&mut self, now: Instant) {
        for (&id, engine) in &mut self.engines {
            if engine.health.poll(!engine.jobs.is_empty(), self.policy.step_timeout, now) {
                self.actions.push(Action::Kill(id));
            }
        }
    }

    /// Goes through the waiting jobs in order. Tells whether one waits for its turn to load an engine.
    fn serve_waiting(&mut self) -> bool {
        for engine in self.engines.values_mut() {
            engine.is_draining = false;
        }
        let mut is_blocked = false;
        let mut runnable = VecDeque::from(self.runnable());
        while let Some((job, id)) = runnable.pop_front() {
            if self.has_room(id) {
                if self.terms[&job].runs_alone && !self.engines[&id].jobs.is_empty() {
                    self.entry(id).is_draining = true;
                } else if let Some(index) = self.who_passes(job, id, &runnable) {
                    self.send(runnable.remove(index).expect("it is there").0, id);
                    runnable.push_front((job, id));
                } else {
                    self.send(job, id);
                }
            } else if is_blocked || self.health(id).backs_off() {
                continue;
            } else if self.can_load(id) {
                self.load(id);
            } else if matches!(self.state(id), State::Unloaded | State::Unloading) {
                self.evict_for(id);
                is_blocked = true;
            }
        }
        is_blocked
    }

    fn has_room(&self, id: EngineId) -> bool {
        let engine = &self.engines[&id];
        engine.state == State::Ready
            && !engine.is_draining
            && engine.jobs.len() < engine.description.slots
            && !engine.jobs.keys().any(|job| self.terms[job].runs_alone)
    }

    /// If a job's request already has a job in the engine: the first of the `later` ones whose request has none.
    fn who_passes(&self, job: JobId, id: EngineId, later: &VecDeque<(JobId, EngineId)>) -> Option<usize> {
        let is_served = |job: &JobId| {
            self.engines[&id].jobs.keys().any(|sent| self.terms[sent].request == self.terms[job].request)
        };
        is_served(&job).then_some(())?;
        later
            .iter()
            .position(|(other, engine)| *engine == id && !is_served(other) && !self.terms[other].runs_alone)
    }

    fn send(&mut self, job: JobId, id: EngineId) {
        self.waiting.remove(&job);
        let engine = self.entry(id);
        engine.jobs.insert(job, false);
        engine.newest_job = Some(job);
        self.actions.push(Action::Send(job, id));
    }

    /// The waiting jobs that no lease keeps back.
    fn runnable(&self) -> Vec<(JobId, EngineId)> {
        let may_run = |job: &JobId| match self.granted {
            Some(_) => self.terms[job].is_exempt_from_leases,
            None => self.leases.first().is_none_or(|lease| job < lease),
        };
        self.waiting.iter().filter(|(job, _)| may_run(job)).map(|(&job, &engine)| (job, engine)).collect()
    }

    fn is_awaited(&self, id: EngineId) -> bool {
        self.waiting.values().any(|&engine| engine == id)
    }

    fn is_quiet(&self) -> bool {
        self.engines.values().all(|engine| engine.is_idle() || engine.state == State::Unloaded)
            && self.runnable().is_empty()
    }

    /// Frees memory and devices for an engine: unloads idle ones, and lets busy ones run dry.
    fn evict_for(&mut self, id: EngineId) {
        let staying = self.memory_of(|state| matches!(state, State::Loading | State::Ready));
        let mut excess = (staying + self.description(id).memory).saturating_sub(self.policy.memory_budget);
        let mut victims = self.ids_where(|engine| engine.state == State::Ready);
        // A draining engine gets no newer job, so it stays the choice until it is idle.
        victims.sort_by_key(|id| {
            (self.is_pinned(*id), !self.engines[id].is_idle(), self.engines[id].newest_job)
        });
        for victim in victims {
            if excess > 0 || self.engines[&victim].excludes(&self.engines[&id]) {
                excess = excess.saturating_sub(self.description(victim).memory);
                self.entry(victim).is_draining = true;
                if self.engines[&victim].is_idle() {
                    self.unload(victim);
                }
            }
        }
    }

    /// Engines load one at a time, and memory counts as free only once its process has ended.
    fn can_load(&self, id: EngineId) -> bool {
        let engine = &self.engines[&id];
        let is_in_the_way = |other: &Entry| match other.state {
            State::Unloaded => false,
            State::Loading => true,
            State::Ready => other.excludes(engine),
            State::Unloading => {
                other.excludes(engine) || engine.has_second_chance && other.shares_an_accelerator(engine)
            }
        };
        engine.state == State::Unloaded
            && !engine.health.backs_off()
            && !self.engines.values().any(is_in_the_way)
            && self.memory_of(|state| state != State::Unloaded) + engine.description.memory
                <= self.policy.memory_budget
    }

    fn memory_of(&self, counts: impl Fn(State) -> bool) -> u64 {
        self.engines
            .values()
            .filter(|engine| counts(engine.state))
            .map(|engine| engine.description.memory)
            .sum()
    }

    fn ids_where(&self, matches: impl Fn(&Entry) -> bool) -> Vec<EngineId> {
        self.engines.iter().filter(|(_, engine)| matches(engine)).map(|(&id, _)| id).collect()
    }

    fn entry(&mut self, id: EngineId) -> &mut Entry {
        self.engines.get_mut(&id).expect("the engine is registered")
    }

    fn load(&mut self, id: EngineId) {
        self.entry(id).state = State::Loading;
        self.entry(id).is_wanted = false;
        self.actions.push(Action::Load(id));
    }

    fn unload(&mut self, id: EngineId) {
        self.entry(id).state = State::Unloading;
        self.entry(id).idle_since = None;
        self.actions.push(Action::Unload(id));
    }
}
