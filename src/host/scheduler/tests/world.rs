//! Plays the supervisor and the engines' processes, and checks every promise that an effect makes.
//!
//! Engines go by their number in order of registration.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use crate::{
    host::scheduler::{
        self, Effect, EngineDescription, EngineId, Exit, Phase, Policy, Route, Scheduler, Status, Submission,
    },
    shared::{
        device::Costs,
        ipc::Report,
        job::{Completion, Event, FinishReason, GenerateJob, JobId, Purpose},
    },
};

pub(super) const TICK: Duration = Duration::from_secs(1);
pub(super) const POLICY: Policy =
    Policy { max_queue: 4, memory_budget: 10, keepalive: None, step_timeout: Some(Duration::from_secs(3)) };
/// An engine that has an accelerator keeps all its memory there, and they all share this much.
const DEVICE_MEMORY: u64 = 6;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum End {
    Finished,
    Failed,
    Cancelled,
    Refused,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Action {
    Load(usize),
    Unload(usize),
    Kill(usize),
    Remove(usize),
    Send(JobId, usize),
    Grant(JobId),
}

/// What a job does to any engine that has begun it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Poison {
    Crash,
    Hang,
}

/// A process takes a tick to load and a tick to end. A job takes a tick for each token, or to prefill.
#[derive(Default)]
struct Process {
    is_loaded: bool,
    is_ending: bool,
    hangs: bool,
    is_killed: bool,
    /// The ticks that each job has run.
    jobs: BTreeMap<JobId, (Phase, u32)>,
}

/// What the supervisor and the client know of a job or a lease.
#[derive(Default)]
pub(super) struct Client {
    length: u32,
    is_streamed: bool,
    is_bench: bool,
    is_lease: bool,
    pub has_seen_output: bool,
    /// Whether its sequence was saved since it was last placed.
    is_saved: bool,
    pub route: Option<Route>,
    pub warnings: Vec<String>,
    pub error: String,
}

pub(super) struct World {
    pub scheduler: Scheduler,
    policy: Policy,
    now: Instant,
    engines: Vec<EngineDescription>,
    processes: BTreeMap<usize, Process>,
    removed: BTreeSet<usize>,
    /// Engines that fail to load.
    pub broken: BTreeSet<usize>,
    /// Engines that can neither save nor restore a sequence.
    pub immobile: BTreeSet<usize>,
    /// Whether the file of a split cannot be made.
    pub is_disk_full: bool,
    pub poisoned: BTreeMap<JobId, Poison>,
    /// The first job of the request that the next jobs are of.
    pub follows: Option<JobId>,
    pub clients: Vec<Client>,
    pub granted: Option<JobId>,
    pub ends: BTreeMap<JobId, End>,
    pub log: Vec<Action>,
}

impl World {
    pub(super) fn new(policy: Policy, memory: &[u64]) -> Self {
        Self::with_slots(2, policy, memory)
    }

    pub(super) fn with_slots(slots: usize, policy: Policy, memory: &[u64]) -> Self {
        let mut world = Self {
            scheduler: Scheduler::new(policy),
            policy,
            now: Instant::now(),
            engines: Vec::new(),
            processes: BTreeMap::new(),
            removed: BTreeSet::new(),
            broken: BTreeSet::new(),
            immobile: BTreeSet::new(),
            is_disk_full: false,
            poisoned: BTreeMap::new(),
            follows: None,
            clients: Vec::new(),
            granted: None,
            ends: BTreeMap::new(),
            log: Vec::new(),
        };
        for &memory in memory {
            world.register(EngineDescription { memory, slots, ..Default::default() });
        }
        world
    }

    /// An engine with an even number is quick to prefill, and one with an odd number to decode.
    pub(super) fn register(&mut self, mut description: EngineDescription) {
        let number = self.engines.len();
        let (step, token) = if number.is_multiple_of(2) { (1.0, 0.001) } else { (0.1, 0.1) };
        description.device = format!("device{number}");
        let id =
            self.scheduler.register(description.clone(), Some(Costs { step, token, ..Costs::default() }));
        assert_eq!(id, EngineId(number));
        self.engines.push(description);
    }

    /// Adds an engine on the one accelerator.
    pub(super) fn register_accelerated(&mut self, memory: u64) {
        self.register(EngineDescription {
            memory,
            slots: 2,
            accelerators: vec!["gpu".into()],
            ..Default::default()
        });
    }

    /// Submits a warm-up, which is never run again.
    pub(super) fn submit(&mut self, engine: usize, ticks: u32) -> JobId {
        self.submit_for(Purpose::Probe, &[(engine, engine)], ticks, false)
    }

    pub(super) fn bench(&mut self, engine: usize, ticks: u32) -> JobId {
        self.submit_for(Purpose::Bench { depth: 0 }, &[(engine, engine)], ticks, false)
    }

    /// Submits a client's request. Each route is the engine that prefills and the one that decodes.
    pub(super) fn ask(&mut self, routes: &[(usize, usize)], ticks: u32, is_streamed: bool) -> JobId {
        self.submit_for(Purpose::Answer, routes, ticks, is_streamed)
    }

    fn submit_for(
        &mut self,
        purpose: Purpose,
        routes: &[(usize, usize)],
        length: u32,
        is_streamed: bool,
    ) -> JobId {
        let id = JobId(self.clients.len() as u64);
        self.clients.push(Client { length, is_streamed, is_bench: purpose.is_bench(), ..Client::default() });
        let route = |&(prefill, decode)| Route { prefill: EngineId(prefill), decode: EngineId(decode) };
        let submission = Submission {
            job: GenerateJob { purpose, ..GenerateJob::new(vec![1; 100], length as usize) }.into(),
            routes: routes.iter().map(route).collect(),
            warnings: Vec::new(),
            is_streamed,
            arrived: self.now,
            beside: None,
            follows: self.follows,
        };
        if self.scheduler.submit(id, submission, self.now).is_err() {
            self.end(id, End::Refused);
        }
        self.poll();
        id
    }

    /// Once it is granted, it lasts until it is cancelled.
    pub(super) fn lease(&mut self) -> JobId {
        let id = JobId(self.clients.len() as u64);
        self.clients.push(Client { is_lease: true, ..Client::default() });
        if self.scheduler.lease(id).is_err() {
            self.end(id, End::Refused);
        }
        self.poll();
        id
    }

    pub(super) fn cancel(&mut self, id: JobId) {
        if self.client(id).is_lease {
            self.granted.take_if(|lease| *lease == id);
            self.ends.entry(id).or_insert(End::Cancelled);
        }
        self.scheduler.cancel(id);
        self.poll();
    }

    pub(super) fn retire(&mut self, engine: usize) {
        self.scheduler.retire(EngineId(engine));
        self.poll();
    }

    pub(super) fn close(&mut self) {
        self.scheduler.close();
        self.poll();
    }

    /// The engine's process dies, if it has one.
    pub(super) fn exit(&mut self, engine: usize) {
        self.exit_with(engine, Exit::death("it died".into()));
    }

    fn exit_with(&mut self, engine: usize, exit: Exit) {
        if self.processes.remove(&engine).is_some() {
            self.scheduler.handle_exit(EngineId(engine), &exit, self.now);
            self.poll();
        }
    }

    pub(super) fn hang(&mut self, engine: usize) {
        self.processes.entry(engine).and_modify(|process| process.hangs = true);
    }

    /// Time passes while nothing runs. The server's timers then fire before it hears from any engine.
    pub(super) fn pause(&mut self, ticks: u32) {
        self.now += ticks * TICK;
        self.poll();
    }

    pub(super) fn run(&mut self, ticks: u32) {
        for _ in 0..ticks {
            self.now += TICK;
            for engine in self.resident() {
                self.tick(engine);
            }
            if self.scheduler.next_deadline().is_some_and(|deadline| deadline <= self.now) {
                self.poll();
            }
        }
    }

    fn tick(&mut self, engine: usize) {
        let is_accelerated = |engine: &usize| !self.engines[*engine].accelerators.is_empty();
        let on_device: u64 =
            self.processes.keys().copied().filter(is_accelerated).map(|id| self.engines[id].memory).sum();
        let lacks_memory = is_accelerated(&engine) && on_device > DEVICE_MEMORY;
        let process = self.processes.get_mut(&engine).unwrap();
        let begun = process.jobs.iter().filter(|(_, (_, ticks))| *ticks > 0);
        let poison = begun.filter_map(|(id, _)| self.poisoned.get(id).copied()).next();
        process.hangs |= poison == Some(Poison::Hang);
        if process.is_ending || process.is_killed || poison == Some(Poison::Crash) {
            self.exit(engine);
        } else if !process.is_loaded && self.broken.contains(&engine) {
            self.exit_with(engine, Exit::refusal("it failed its canary".into()));
        } else if !process.is_loaded && lacks_memory {
            self.exit_with(engine, Exit::refusal("failed to allocate Vulkan0 buffer of size 4096".into()));
        } else if !process.is_loaded {
            process.is_loaded = true;
            self.scheduler.handle_loaded(EngineId(engine), Duration::ZERO, None);
            self.poll();
        } else if !process.hangs {
            let report = Report { events: self.step(engine), ..Report::default() };
            self.scheduler.handle_report(EngineId(engine), report, self.now);
            self.poll();
        }
    }

    fn step(&mut self, engine: usize) -> Vec<(JobId, Event)> {
        let mut events = Vec::new();
        self.processes.get_mut(&engine).unwrap().jobs.retain(|&id, (phase, ticks)| {
            if *ticks == 0 {
                events.push((id, Event::Started));
            }
            *ticks += 1;
            let event = match phase {
                Phase::Prefill | Phase::Decode if self.immobile.contains(&engine) => {
                    Event::NotMoved("no room".into())
                }
                Phase::Prefill => Event::Saved { cached_tokens: 0, time: TICK },
                _ if *ticks < self.clients[id.0 as usize].length => Event::Token("a".into()),
                _ => Event::Finished(completion()),
            };
            let goes_on = !event.is_last();
            events.push((id, event));
            goes_on
        });
        events
    }

    fn end(&mut self, id: JobId, end: End) {
        assert_eq!(self.ends.insert(id, end), None, "{id:?} ended twice");
    }

    fn poll(&mut self) {
        while let Some(effect) = self.scheduler.poll(self.now) {
            if let Effect::Placed { id, .. } | Effect::Send { id, .. } | Effect::Progress { id, .. } = &effect
            {
                assert!(!self.ends.contains_key(id), "{effect:?} came after its job's end");
            }
            self.apply(effect);
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Load { engine: EngineId(engine), .. } => {
                assert!(self.processes.values().all(|process| process.is_loaded), "two loads at once");
                assert!(self.processes.insert(engine, Process::default()).is_none(), "loaded twice");
                assert!(!self.removed.contains(&engine), "loaded after its removal");
                let resident: u64 = self.processes.keys().map(|&engine| self.engines[engine].memory).sum();
                assert!(resident <= self.policy.memory_budget, "over the budget");
                self.log.push(Action::Load(engine));
            }
            Effect::Unload(EngineId(engine)) => {
                let process = self.processes.get_mut(&engine).unwrap();
                assert!(process.jobs.is_empty(), "unloaded in use");
                process.is_ending = true;
                self.log.push(Action::Unload(engine));
            }
            Effect::Kill(EngineId(engine)) => {
                let process = self.processes.get_mut(&engine).unwrap();
                assert!(process.hangs, "killed though it reports");
                process.is_killed = true;
                self.log.push(Action::Kill(engine));
            }
            Effect::Removed(EngineId(engine)) => {
                assert!(!self.processes.contains_key(&engine), "removed while it has a process");
                self.removed.insert(engine);
                self.log.push(Action::Remove(engine));
            }
            Effect::Placed { id, route, warnings } => {
                assert!(!self.client(id).has_seen_output, "begun again after its client saw output");
                let retries = warnings.iter().filter(|warning| warning.contains("was run again"));
                assert!(retries.count() <= 2, "run again more than once for a load and once for a step");
                let client = &mut self.clients[id.0 as usize];
                client.route = Some(route);
                client.warnings = warnings;
                client.is_saved = false;
                if route.is_split() && self.is_disk_full {
                    self.scheduler
                        .fail(id, crate::Error::NotMoved { model: "m".into(), cause: "full".into() });
                }
            }
            Effect::Send { id, engine, phase, .. } => self.send(id, engine, phase),
            Effect::Cancel { id, engine: EngineId(engine) } => {
                self.processes.get_mut(&engine).unwrap().jobs.remove(&id).unwrap();
            }
            Effect::Progress { id, event, .. } => {
                let client = &mut self.clients[id.0 as usize];
                client.has_seen_output |= client.is_streamed && matches!(event, Event::Token(_));
                client.is_saved |= matches!(event, Event::Saved { .. });
            }
            Effect::Ended(id, end) => {
                assert!(!self.is_in_a_process(id), "ended while an engine works on it");
                match end {
                    scheduler::End::Finished(..) => self.end(id, End::Finished),
                    scheduler::End::Cancelled => self.end(id, End::Cancelled),
                    scheduler::End::Failed(error) => {
                        self.clients[id.0 as usize].error = error.to_string();
                        self.end(id, End::Failed);
                    }
                }
            }
            Effect::LeaseGranted(id) => {
                let is_idle = |process: &Process| process.is_loaded && process.jobs.is_empty();
                assert!(self.processes.values().all(is_idle), "granted while an engine works");
                assert_eq!(self.granted.replace(id), None, "two leases at once");
                self.log.push(Action::Grant(id));
            }
            Effect::LeaseRefused(id) => self.end(id, End::Refused),
            Effect::Rejected(_) | Effect::FellBack(_) => {}
        }
    }

    fn send(&mut self, id: JobId, engine: EngineId, phase: Phase) {
        let client = self.client(id);
        let route = client.route.expect("sent before it was placed");
        let expected = match (route.is_split(), client.is_saved) {
            (false, _) => (route.decode, Phase::Whole),
            (true, false) => (route.prefill, Phase::Prefill),
            (true, true) => (route.decode, Phase::Decode),
        };
        assert_eq!((engine, phase), expected);
        assert!(!client.has_seen_output, "sent again after its client saw output");
        assert!(self.granted.is_none() || client.is_bench, "sent during a lease");
        assert!(!self.is_in_a_process(id), "in two engines at once");
        let process = self.processes.get_mut(&engine.0).unwrap();
        assert!(process.is_loaded && !process.is_ending && process.jobs.len() < self.engines[engine.0].slots);
        process.jobs.insert(id, (phase, 0));
        self.log.push(Action::Send(id, engine.0));
    }

    fn is_in_a_process(&self, id: JobId) -> bool {
        self.processes.values().any(|process| process.jobs.contains_key(&id))
    }

    pub(super) fn client(&self, id: JobId) -> &Client {
        &self.clients[id.0 as usize]
    }

    pub(super) fn status(&self, engine: usize) -> Status {
        self.scheduler.status(EngineId(engine))
    }

    pub(super) fn resident(&self) -> Vec<usize> {
        self.processes.keys().copied().collect()
    }

    /// Whether any part of the scheduler's state still names the engine.
    pub(super) fn remembers(&self, engine: usize) -> bool {
        format!("{:?}", self.scheduler).contains(&format!("{:?}", EngineId(engine)))
    }

    pub(super) fn ends(&self, jobs: &[JobId]) -> Vec<Option<End>> {
        jobs.iter().map(|job| self.ends.get(job).copied()).collect()
    }
}

fn completion() -> Completion {
    Completion {
        reason: FinishReason::EndOfText,
        prompt_tokens: 100,
        cached_tokens: 0,
        generated_tokens: 1,
        reasoning_tokens: 0,
        acceptance: Default::default(),
        prefill: TICK,
        encoding: Duration::ZERO,
        decode: TICK,
    }
}
