//! The scheduler against simulated processes, in virtual time.

use std::collections::BTreeSet;

use proptest::prelude::*;

use super::*;

const TICK: Duration = Duration::from_secs(1);
const POLICY: Policy =
    Policy { max_queue: 4, memory_budget: 10, keepalive: None, step_timeout: Some(Duration::from_secs(3)) };

#[derive(Debug, Clone, Copy, PartialEq)]
enum End {
    Finished,
    Failed,
    Cancelled,
    Refused,
}

/// A process takes a tick to load and a tick to end. A job takes a tick to start.
#[derive(Default)]
struct Process {
    loaded: bool,
    ending: bool,
    hangs: bool,
    is_killed: bool,
    /// The ticks that each job has run.
    jobs: BTreeMap<JobId, u32>,
}

struct World {
    scheduler: Scheduler,
    now: Instant,
    memory: Vec<u64>,
    processes: BTreeMap<EngineId, Process>,
    /// Engines that fail to load.
    broken: BTreeSet<EngineId>,
    lengths: Vec<u32>,
    ends: BTreeMap<JobId, End>,
    log: Vec<Action>,
}

impl World {
    fn new(policy: Policy, memory: &[u64]) -> Self {
        Self::with_slots(2, policy, memory)
    }

    fn with_slots(slots: usize, policy: Policy, memory: &[u64]) -> Self {
        let mut scheduler = Scheduler::new(policy);
        memory.iter().for_each(|&memory| _ = scheduler.register(memory, slots, Vec::new()));
        Self {
            scheduler,
            now: Instant::now(),
            memory: memory.to_vec(),
            processes: BTreeMap::new(),
            broken: BTreeSet::new(),
            lengths: Vec::new(),
            ends: BTreeMap::new(),
            log: Vec::new(),
        }
    }

    fn submit(&mut self, engine: EngineId, ticks: u32) -> JobId {
        let job = JobId(self.lengths.len() as u64);
        self.lengths.push(ticks);
        if self.scheduler.admits(engine) {
            self.scheduler.submit(job, engine);
        } else {
            self.end(job, End::Refused);
        }
        self.poll();
        job
    }

    /// It ends when it is cancelled.
    fn hold(&mut self) -> JobId {
        let hold = JobId(self.lengths.len() as u64);
        self.lengths.push(0);
        self.scheduler.hold(hold);
        self.poll();
        hold
    }

    fn cancel(&mut self, job: JobId) {
        if let Some(engine) = self.scheduler.remove(job) {
            self.processes.get_mut(&engine).unwrap().jobs.remove(&job).unwrap();
        }
        self.ends.entry(job).or_insert(End::Cancelled);
        self.poll();
    }

    fn exit(&mut self, engine: EngineId) {
        if self.processes.remove(&engine).is_some() {
            self.scheduler
                .handle_exit(engine, self.now)
                .into_iter()
                .for_each(|job| self.end(job, End::Failed));
            self.poll();
        }
    }

    fn hang(&mut self, engine: EngineId) {
        self.processes.entry(engine).and_modify(|process| process.hangs = true);
    }

    fn run(&mut self, ticks: u32) {
        for _ in 0..ticks {
            self.now += TICK;
            for engine in self.processes.keys().copied().collect::<Vec<_>>() {
                self.tick(engine);
            }
            if self.scheduler.next_deadline().is_some_and(|deadline| deadline <= self.now) {
                self.poll();
            }
        }
    }

    fn tick(&mut self, engine: EngineId) {
        let process = self.processes.get_mut(&engine).unwrap();
        if process.ending || process.is_killed || self.broken.contains(&engine) {
            return self.exit(engine);
        }
        if !mem::replace(&mut process.loaded, true) {
            self.scheduler.handle_loaded(engine);
            return self.poll();
        }
        if process.hangs {
            return;
        }
        self.scheduler.handle_report(engine);
        process.jobs.keys().for_each(|&job| self.scheduler.handle_started(engine, job));
        process.jobs.values_mut().for_each(|ticks| *ticks += 1);
        let done = process.jobs.extract_if(.., |job, ticks| *ticks >= self.lengths[job.0 as usize]);
        for (job, _) in done.collect::<Vec<_>>() {
            self.scheduler.remove(job);
            self.scheduler.handle_finished(engine);
            self.end(job, End::Finished);
        }
        self.poll();
    }

    fn end(&mut self, job: JobId, end: End) {
        assert_eq!(self.ends.insert(job, end), None, "{job:?} ended twice");
    }

    /// Carries out the actions, and checks every promise that the scheduler makes about them.
    fn poll(&mut self) {
        let policy = self.scheduler.policy;
        for action in self.scheduler.poll(self.now) {
            self.log.push(action);
            match action {
                Action::Load(engine) => {
                    assert!(self.processes.values().all(|process| process.loaded), "two loads at once");
                    assert!(self.processes.insert(engine, Process::default()).is_none(), "loaded twice");
                    let resident: u64 = self.processes.keys().map(|&engine| self.memory[engine]).sum();
                    assert!(resident <= policy.memory_budget, "over the budget");
                }
                Action::Unload(engine) => {
                    let process = self.processes.get_mut(&engine).unwrap();
                    assert!(process.jobs.is_empty(), "unloaded in use");
                    process.ending = true;
                }
                Action::Kill(engine) => {
                    let process = self.processes.get_mut(&engine).unwrap();
                    assert!(process.hangs, "killed though it reports");
                    process.is_killed = true;
                }
                Action::Grant(_) => {
                    let rests = |process: &Process| process.loaded && process.jobs.is_empty();
                    assert!(self.processes.values().all(rests), "granted while an engine works");
                }
                Action::Send(job, engine) => {
                    let Scheduler { granted, held_jobs, .. } = &self.scheduler;
                    assert!(granted.is_none() || held_jobs.contains(&job), "sent during a hold");
                    let process = self.processes.get_mut(&engine).unwrap();
                    assert!(
                        process.loaded
                            && !process.ending
                            && process.jobs.len() < self.scheduler.engines[engine].slots
                    );
                    assert!(!self.ends.contains_key(&job), "sent after its end");
                    process.jobs.insert(job, 0);
                }
            }
        }
    }

    fn resident(&self) -> Vec<EngineId> {
        self.processes.keys().copied().collect()
    }

    fn ends(&self, jobs: &[JobId]) -> Vec<Option<End>> {
        jobs.iter().map(|job| self.ends.get(job).copied()).collect()
    }
}

#[test]
fn an_engine_loads_on_demand_and_serves_in_order_of_arrival() {
    let mut world = World::new(POLICY, &[5]);
    let jobs = [1, 1, 1].map(|ticks| world.submit(0, ticks));
    world.run(3);
    let sends = jobs.map(|job| Action::Send(job, 0));
    assert_eq!(world.log, [&[Action::Load(0)], &sends[..]].concat());
}

#[test]
fn a_full_queue_refuses_only_jobs_that_would_wait() {
    let mut world = World::with_slots(1, Policy { max_queue: 1, ..POLICY }, &[5, 5]);
    world.submit(1, 1);
    world.run(2);
    world.submit(0, 9);
    world.run(1);
    let jobs = [0, 0, 1].map(|engine| world.submit(engine, 1));
    assert_eq!(world.scheduler.status(0), Status { state: State::Ready, running: 0, waiting: 2 });
    world.run(20);
    assert_eq!(world.ends(&jobs), [End::Finished, End::Refused, End::Finished].map(Some));
}

#[test]
fn a_cancelled_job_gives_its_place_away_at_once() {
    let mut world = World::with_slots(1, POLICY, &[5]);
    let [first, second] = [99, 1].map(|ticks| world.submit(0, ticks));
    world.run(2);
    world.cancel(first);
    assert_eq!(world.log.last(), Some(&Action::Send(second, 0)));
}

#[test]
fn keepalive_counts_from_the_end_of_the_last_job() {
    let mut world = World::new(Policy { keepalive: Some(3 * TICK), ..POLICY }, &[5]);
    let job = world.submit(0, 10);
    world.run(13);
    assert_eq!((world.ends[&job], world.scheduler.status(0).state), (End::Finished, State::Ready));
    world.run(1);
    assert_eq!(world.log.last(), Some(&Action::Unload(0)));
}

#[test]
fn the_least_recently_used_engine_makes_room() {
    let mut world = World::new(POLICY, &[5, 5, 5]);
    for engine in [0, 1, 0, 2] {
        world.submit(engine, 1);
        world.run(3);
    }
    assert_eq!(world.resident(), [0, 2]);
}

#[test]
fn busy_engines_cannot_starve_a_job_for_another_model() {
    let mut world = World::new(Policy { max_queue: 99, ..POLICY }, &[5, 5, 5]);
    let mut outsider = None;
    for tick in 0..16 {
        world.submit(tick % 2, 3);
        if tick == 6 {
            outsider = Some(world.submit(2, 1));
        }
        world.run(1);
    }
    assert_eq!(world.ends.get(&outsider.unwrap()), Some(&End::Finished));
}

#[test]
fn a_dead_engine_fails_only_the_jobs_that_had_started() {
    let mut world = World::new(POLICY, &[5]);
    let started = world.submit(0, 9);
    world.run(2);
    let [sent, queued] = [1, 1].map(|ticks| world.submit(0, ticks));
    world.exit(0);
    world.run(2);
    assert_eq!(world.ends(&[started, sent, queued]), [End::Failed, End::Finished, End::Finished].map(Some));
}

#[test]
fn a_dead_engine_is_restarted_but_not_in_a_loop() {
    let mut world = World::new(POLICY, &[5]);
    world.submit(0, 1);
    for expected in [vec![0], vec![]] {
        world.run(2);
        world.exit(0);
        assert_eq!(world.resident(), expected);
    }
}

#[test]
fn an_engine_that_keeps_dying_rests_ever_longer_and_holds_up_no_other() {
    let mut world = World::new(POLICY, &[10, 10]);
    let ticks_to_answer = |world: &mut World, engine| {
        let job = world.submit(engine, 1);
        (1..).find(|_| {
            world.run(1);
            world.ends.contains_key(&job)
        })
    };
    world.broken.insert(0);
    let waits = [0; 10].map(|engine| ticks_to_answer(&mut world, engine).unwrap());
    assert_eq!(waits, [1, 1, 2, 2, 2, 3, 5, 9, 17, 17]);
    world.broken.clear();
    world.submit(0, 1);
    assert_eq!(ticks_to_answer(&mut world, 1), Some(2));

    world.run(20);
    world.exit(0);
    assert_eq!(world.resident(), [0], "a finished job ends the backoff");
}

#[test]
fn an_engine_that_hangs_is_replaced_even_if_its_client_has_given_up() {
    let mut world = World::new(POLICY, &[5]);
    let job = world.submit(0, 99);
    world.run(9);
    world.hang(0);
    world.run(2);
    world.cancel(job);
    world.run(2);
    assert_eq!(world.log[2..], [Action::Kill(0), Action::Load(0)]);
}

#[test]
fn a_failed_load_fails_the_jobs_of_that_engine_alone() {
    let mut world = World::new(POLICY, &[10, 10]);
    world.broken.insert(0);
    let jobs = [0, 1, 0].map(|engine| world.submit(engine, 1));
    world.run(3);
    assert_eq!(world.ends(&jobs), [End::Failed, End::Finished, End::Failed].map(Some));
}

#[test]
fn engines_that_each_need_a_device_to_themselves_replace_each_other() {
    let mut world = World::new(POLICY, &[1, 1, 1]);
    [0, 2].into_iter().for_each(|engine| world.scheduler.engines[engine].exclusive = vec!["server".into()]);
    let jobs = [0, 1, 2].map(|engine| world.submit(engine, 3));
    for _ in 0..12 {
        world.run(1);
        assert!(!world.processes.contains_key(&0) || !world.processes.contains_key(&2));
    }
    assert_eq!((world.ends(&jobs), world.resident()), (vec![Some(End::Finished); 3], vec![1, 2]));
}

#[test]
fn a_preload_evicts_nothing() {
    let mut world = World::new(POLICY, &[5, 6, 5]);
    world.submit(0, 1);
    [1, 2].into_iter().for_each(|engine| world.scheduler.preload(engine));
    world.run(5);
    assert_eq!(world.resident(), [0, 2]);
}

#[test]
fn a_hold_waits_for_earlier_jobs_and_then_keeps_every_engine_to_its_own() {
    let mut world = World::new(Policy { max_queue: 3, ..POLICY }, &[3, 3, 3]);
    let (earlier, hold, later) = (world.submit(0, 3), world.hold(), world.submit(1, 1));
    world.run(9);
    assert_eq!(world.log, [Action::Load(0), Action::Send(earlier, 0), Action::Grant(hold)]);

    let own = world.submit(2, 1);
    world.scheduler.exempt(own);
    let beyond_the_queue = world.submit(0, 1);
    world.run(9);
    assert_eq!(world.ends(&[own, later, beyond_the_queue]), [Some(End::Finished), None, Some(End::Refused)]);

    let next = world.hold();
    world.cancel(hold);
    world.run(9);
    assert_eq!((world.ends[&later], world.log.last()), (End::Finished, Some(&Action::Grant(next))));
}

#[derive(Debug, Clone)]
enum Input {
    Lease,
    Submit(EngineId, u32),
    Cancel(prop::sample::Index),
    Kill(EngineId),
    Hang(EngineId),
    Run(u32),
}

fn any_input() -> impl Strategy<Value = Input> {
    prop_oneof![
        6 => (0..4_usize, 1..6_u32).prop_map(|(engine, ticks)| Input::Submit(engine, ticks)),
        1 => any::<prop::sample::Index>().prop_map(Input::Cancel),
        1 => Just(Input::Lease),
        1 => (0..4_usize).prop_map(Input::Kill),
        1 => (0..4_usize).prop_map(Input::Hang),
        4 => (1..4_u32).prop_map(Input::Run),
    ]
}

proptest! {
    /// `World::poll` holds the budget, the slots and the rule against unloading in use.
    #[test]
    fn every_job_ends_exactly_once_and_idle_engines_go(
        memory in prop::array::uniform4(1..=10_u64),
        broken in prop::option::of(0..4_usize),
        keepalive in 0..5_u32,
        inputs in prop::collection::vec(any_input(), 1..80),
    ) {
        let mut world = World::new(Policy { keepalive: Some(keepalive * TICK), ..POLICY }, &memory);
        world.broken.extend(broken);
        world.submit(0, 1);
        for input in inputs {
            match input {
                Input::Submit(engine, ticks) => _ = world.submit(engine, ticks),
                Input::Cancel(job) => world.cancel(JobId(job.index(world.lengths.len()) as u64)),
                Input::Lease => _ = world.hold(),
                Input::Kill(engine) => world.exit(engine),
                Input::Hang(engine) => world.hang(engine),
                Input::Run(ticks) => world.run(ticks),
            }
        }
        world.run(200);
        while let Some(hold) = world.scheduler.granted {
            world.cancel(hold);
            world.run(200);
        }
        prop_assert_eq!(world.ends.len(), world.lengths.len());
        prop_assert!(world.resident().is_empty());
    }
}
