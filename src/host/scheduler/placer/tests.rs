//! The placer and the queue together, against simulated devices in virtual time.

use super::*;
use crate::{
    host::scheduler::{
        EngineDescription, Policy,
        queue::{Action, Terms},
    },
    shared::job::{GenerateJob, JobId, Token},
};

/// A name, and the tokens that it prefills and decodes in a second.
type Device = (&'static str, f64, f64);

/// Published rates for a Snapdragon X Elite. Where only the decode rate is known, prefill is assumed.
const X_ELITE_1_7B: &[Device] = &[("cpu", 60.0, 18.0), ("npu", 60.0, 23.0), ("hybrid", 90.0, 27.0)];
const X_ELITE_0_6B: &[Device] = &[("cpu", 200.0, 81.0), ("npu", 200.0, 56.0)];

/// A 9B model on an 8+ Gen 1, whose GPU prefills 28% faster. The CPU's rates are assumed.
fn phone(decode_penalty: f64) -> [Device; 2] {
    [("cpu", 10.0, 4.0), ("gpu", 12.8, 4.0 / decode_penalty)]
}

const LOAD: f64 = 5.0;
const CPU: EngineId = EngineId(0);
const ACCELERATOR: EngineId = EngineId(1);

struct Running {
    work: Work,
    prompt: usize,
    output: usize,
}

struct World {
    queue: Queue,
    placer: Placer,
    now: Instant,
    names: Vec<&'static str>,
    /// What the devices really take, which the placer must find out if it changes.
    truth: Vec<Costs>,
    /// When each engine's load or step ends, and the step's jobs with their tokens.
    busy: BTreeMap<EngineId, (Instant, Vec<(JobId, usize)>)>,
    jobs: BTreeMap<JobId, Running>,
    sent: HashSet<JobId>,
    next_job: u64,
}

impl World {
    /// Every engine is calibrated, and none is loaded. Each takes 1 of the memory.
    fn cold(devices: &[Device], slots: usize, memory_budget: u64) -> Self {
        let mut queue =
            Queue::new(Policy { max_queue: 99, memory_budget, keepalive: None, step_timeout: None });
        let mut placer = Placer::default();
        let mut truth = Vec::new();
        for &(name, prefill, decode) in devices {
            // 512 tokens move in 30 ms.
            let costs = Costs {
                load: LOAD,
                step: 1.0 / decode,
                token: 1.0 / prefill,
                move_base: 0.0,
                move_token: 3e-5,
            };
            let units = if name == "hybrid" { vec!["gpu".into(), "npu".into()] } else { vec![name.into()] };
            let engine = queue.register(EngineDescription { memory: 1, slots, units, ..Default::default() });
            placer.register(engine, "model".into(), Some(costs));
            truth.push(costs);
        }
        let names = devices.iter().map(|device| device.0).collect();
        let (busy, jobs, sent) = Default::default();
        Self { queue, placer, now: Instant::now(), names, truth, busy, jobs, sent, next_job: 0 }
    }

    fn warm(devices: &[Device], slots: usize) -> Self {
        let mut world = Self::cold(devices, slots, 9);
        for engine in 0..devices.len() {
            world.queue.preload(EngineId(engine));
        }
        world.finish();
        world
    }

    /// Every engine alone, and every pair that shares no hardware.
    fn routes(&self) -> Vec<Route> {
        let engines = || (0..self.names.len()).map(EngineId);
        let all = engines().flat_map(|prefill| engines().map(move |decode| Route { prefill, decode }));
        all.filter(|route| {
            !route.is_split() || route.engines().map(|engine| self.names[engine.0]).contains(&"cpu")
        })
        .collect()
    }

    fn submit_to(&mut self, routes: &[Route], job: &GenerateJob, output: usize) -> String {
        let id = JobId(self.next_job);
        self.next_job += 1;
        let earlier = Vec::from_iter(self.jobs.values().map(|job| job.work));
        let work = self.placer.place(&job.clone().into(), routes, &earlier, &self.queue, self.now);
        let route = work.route;
        self.queue.submit(id, route.prefill, usual_terms(id));
        self.jobs.insert(id, Running { work, prompt: job.prompt.len(), output });
        self.poll();
        let [first, last] = route.engines().map(|engine| self.names[engine.0]);
        if route.is_split() { format!("{first}+{last}") } else { first.into() }
    }

    /// Gives the device that it was placed on.
    fn submit(&mut self, prompt: usize, output: usize) -> String {
        self.submit_to(&self.routes(), &job(prompt, output), output)
    }

    fn answer(&mut self, prompt: usize, output: usize) -> String {
        let device = self.submit(prompt, output);
        self.finish();
        device
    }

    /// Runs until no work is left. Gives the seconds that it took.
    fn finish(&mut self) -> f64 {
        let began = self.now;
        self.poll();
        while let Some(engine) = self.busy.iter().min_by_key(|(_, (end, _))| *end).map(|(&engine, _)| engine)
        {
            let (end, step) = self.busy.remove(&engine).unwrap();
            self.now = end;
            if step.is_empty() {
                self.queue.handle_loaded(engine);
                self.placer.handle_loaded(engine, Duration::from_secs_f64(LOAD), None);
            } else {
                self.apply(engine, &step);
            }
            self.poll();
        }
        assert!(self.jobs.is_empty(), "a job was left behind");
        (self.now - began).as_secs_f64()
    }

    fn step_time(&self, engine: EngineId, step: &[(JobId, usize)]) -> (usize, Duration) {
        let tokens = step.iter().map(|(_, tokens)| tokens).sum();
        (tokens, Duration::from_secs_f64(self.truth[engine.0].of_step(tokens)))
    }

    fn apply(&mut self, engine: EngineId, step: &[(JobId, usize)]) {
        let (tokens, time) = self.step_time(engine, step);
        self.placer.handle_step(engine, tokens, time, self.now);
        for &(id, _) in step {
            let job = self.jobs.get_mut(&id).unwrap();
            job.prompt = 1;
            if job.work.route.is_split() {
                job.work.handle_saved();
                self.sent.remove(&id);
                self.queue.remove(id);
                self.queue.submit(id, job.work.route.decode, usual_terms(id));
                continue;
            }
            job.output -= 1;
            job.work.handle_token();
            if job.output == 0 {
                self.jobs.remove(&id);
                self.queue.remove(id);
            }
        }
    }

    fn poll(&mut self) {
        for action in self.queue.poll(self.now) {
            match action {
                Action::LeaseGranted(_) | Action::Kill(_) => unreachable!("nothing takes a lease or hangs"),
                Action::Load(engine) => {
                    _ = self.busy.insert(engine, (self.now + Duration::from_secs_f64(LOAD), Vec::new()))
                }
                Action::Send(job, _) => _ = self.sent.insert(job),
                Action::Unload(engine) => {
                    self.queue.handle_exit(engine, "unloaded", self.now);
                    self.poll();
                }
            }
        }
        for engine in (0..self.names.len()).map(EngineId) {
            let jobs = self
                .jobs
                .iter()
                .filter(|(id, job)| job.work.route.prefill == engine && self.sent.contains(id));
            let step: Vec<_> = jobs.map(|(&id, job)| (id, job.prompt)).collect();
            if !step.is_empty() && !self.busy.contains_key(&engine) {
                self.busy.insert(engine, (self.now + self.step_time(engine, &step).1, step));
            }
        }
    }
}

fn job(prompt: usize, max_tokens: usize) -> GenerateJob {
    GenerateJob { ignore_eos: true, ..GenerateJob::new((0..prompt as Token).collect(), max_tokens) }
}

fn usual_terms(id: JobId) -> Terms {
    Terms { is_exempt_from_leases: false, runs_alone: false, request: id }
}

#[test]
fn on_an_x_elite_hybrid_beats_the_npu_beats_the_cpu_for_1_7b_and_the_cpu_wins_for_0_6b() {
    assert_eq!(World::warm(X_ELITE_1_7B, 8).answer(64, 200), "hybrid");
    assert_eq!(World::warm(&X_ELITE_1_7B[..2], 8).answer(64, 200), "npu");
    assert_eq!(World::warm(X_ELITE_0_6B, 8).answer(64, 200), "cpu");
}

#[test]
fn on_a_phone_the_gpu_gets_long_prompts_and_the_cpu_replies() {
    for penalty in [2.0, 5.0] {
        let mut world = World::warm(&phone(penalty), 8);
        let placed = [(8, 200), (2000, 1), (2000, 200)].map(|(prompt, output)| world.answer(prompt, output));
        assert_eq!(placed, ["cpu", "gpu", "gpu+cpu"]);
    }
}

#[test]
fn no_other_route_finishes_much_sooner() {
    for devices in [X_ELITE_1_7B, X_ELITE_0_6B, &phone(2.0), &phone(5.0)] {
        for (prompt, output) in [(8, 2), (8, 300), (300, 8), (300, 300), (3000, 2), (3000, 100)] {
            let time = |routes: &[Route]| {
                let mut world = World::warm(devices, 8);
                world.submit_to(routes, &job(prompt, output), output);
                world.finish()
            };
            let routes = World::warm(devices, 8).routes();
            let best = routes.iter().map(|&route| time(&[route])).fold(f64::INFINITY, f64::min);
            assert!(time(&routes) <= best * SPLIT_HANDICAP, "{devices:?}, {prompt} in, {output} out");
        }
    }
}

#[test]
fn a_split_is_not_chosen_where_the_move_costs_more_or_both_engines_do_not_fit() {
    let mut slow = World::warm(&phone(5.0), 8);
    slow.placer.profile(ACCELERATOR).speed = Speed::new(Some(Costs { move_token: 0.05, ..slow.truth[1] }));
    let mut failed = World::warm(&phone(5.0), 8);
    failed.queue.health_mut(ACCELERATOR).handle_not_moved();
    for mut world in [slow, failed, World::cold(&phone(5.0), 8, 1)] {
        assert_eq!(world.answer(2000, 200), "cpu");
    }
}

#[test]
fn a_burst_spreads_over_the_devices_and_ends_sooner_than_on_the_fastest() {
    for slots in [1, 8] {
        let burst = |routes: &[Route]| {
            let mut world = World::warm(X_ELITE_0_6B, slots);
            for _ in 0..12 {
                world.submit_to(routes, &job(64, 100), 100);
            }
            world.finish()
        };
        assert!(burst(&[CPU, ACCELERATOR].map(Route::whole)) < burst(&[Route::whole(CPU)]) * 0.7);
    }
}

#[test]
fn another_models_work_on_the_same_hardware_counts() {
    let mut world = World::warm(&[("cpu", 200.0, 81.0), ("npu", 200.0, 56.0), ("cpu", 60.0, 18.0)], 8);
    world.submit_to(&[Route::whole(EngineId(2))], &job(8, 500), 500);
    assert_eq!(world.submit_to(&[CPU, ACCELERATOR].map(Route::whole), &job(8, 100), 100), "npu");
}

#[test]
fn a_conversation_stays_where_its_prefix_is_cached() {
    let mut world = World::warm(X_ELITE_1_7B, 8);
    world.placer.handle_cached(CPU, prefix::digests(Default::default(), &job(1000, 1).prompt));
    assert_eq!(world.answer(1020, 2), "cpu");
    assert_eq!(world.answer(1020, 300), "cpu+hybrid");
    world.placer.handle_cached(CPU, Vec::new());
    assert_eq!(world.answer(1020, 10), "hybrid");
}

#[test]
fn one_short_job_does_not_wait_for_a_load_but_a_run_of_them_brings_the_faster_device_in() {
    let mut world = World::cold(X_ELITE_1_7B, 8, 9);
    world.queue.preload(CPU);
    world.finish();
    let placed: Vec<_> = (0..12).map(|_| world.answer(2, 40)).collect();
    // Each loses 0.74 s, and the load takes 5.
    assert_eq!(placed, [&["cpu"; 6][..], &["hybrid"; 6]].concat());
}

#[test]
fn the_expected_output_follows_the_models_replies() {
    let mut world = World::warm(&phone(5.0), 8);
    let unlimited = GenerateJob { ignore_eos: false, ..job(500, 3000) };
    let mut answer = |output| {
        let device = world.submit_to(&[CPU, ACCELERATOR].map(Route::whole), &unlimited, output);
        world.finish();
        world.placer.handle_reply(CPU, output);
        device
    };
    assert_eq!(answer(2), "cpu");
    assert_eq!((0..20).map(|_| answer(2)).last().unwrap(), "gpu");
}

#[test]
fn a_hot_device_loses_traffic_until_it_has_had_time_to_cool() {
    let mut world = World::warm(&X_ELITE_1_7B[..2], 8);
    world.truth[1].step *= 2.0;
    assert_eq!([(); 2].map(|()| world.answer(2, 100)), ["npu", "cpu"]);
    world.truth[1].step /= 2.0;
    world.now += Duration::from_secs(300);
    assert_eq!(world.answer(2, 100), "npu");
}

#[test]
fn a_device_that_its_sensors_call_hot_yields_to_one_that_is_nearly_as_fast() {
    for (cpu_rate, chosen) in [(20.0, "cpu"), (10.0, "npu")] {
        let mut world = World::warm(&[("cpu", 60.0, cpu_rate), ("npu", 60.0, 23.0)], 8);
        world.placer.handle_heat(ACCELERATOR, true, world.now);
        assert_eq!(world.answer(2, 100), chosen);
        world.placer.handle_heat(ACCELERATOR, false, world.now);
        assert_eq!(world.answer(2, 100), "npu");
    }
}

#[test]
fn a_throttled_device_is_not_tried_again_while_it_is_hot_and_its_stored_costs_stay() {
    let mut world = World::warm(&[("cpu", 60.0, 10.0), ("npu", 60.0, 23.0)], 8);
    let usual = world.placer.usual_costs(ACCELERATOR);
    world.placer.handle_heat(ACCELERATOR, true, world.now);
    world.truth[1].step *= 3.5;
    assert_eq!([(); 2].map(|()| world.answer(2, 100)), ["npu", "cpu"]);
    world.now += Duration::from_secs(300);
    assert_eq!(world.answer(2, 100), "cpu");
    assert_eq!(world.placer.usual_costs(ACCELERATOR), usual);
    world.placer.handle_heat(ACCELERATOR, false, world.now);
    assert_eq!(world.answer(2, 100), "npu");
}

#[test]
fn a_wrong_calibration_is_corrected_and_one_stall_does_little() {
    let mut world = World::warm(&X_ELITE_1_7B[..1], 8);
    let error = |world: &World| {
        let usual = world.placer.usual_costs(CPU).unwrap();
        let truth = world.truth[0];
        (usual.step / truth.step).ln().abs().max((usual.token / truth.token).ln().abs())
    };
    world.placer.handle_step(CPU, 1, Duration::from_secs(3600), world.now);
    assert!(error(&world) < 0.01);
    world.truth[0].step /= 2.0;
    world.truth[0].token *= 2.0;
    for _ in 0..150 {
        world.answer(200, 200);
    }
    assert!(error(&world) < 0.05);
}

#[test]
fn a_failing_device_is_passed_over_for_longer_each_time_and_serves_if_it_is_the_only_one() {
    let mut world = World::warm(&X_ELITE_1_7B[..2], 8);
    for rest in [30, 60, 120] {
        let failed = world.now;
        world.queue.health_mut(ACCELERATOR).handle_failure("it died", false, failed);
        world.queue.health_mut(ACCELERATOR).handle_loaded();
        assert_eq!(world.submit_to(&[Route::whole(ACCELERATOR)], &job(2, 2), 2), "npu");
        world.finish();
        world.now = failed + Duration::from_secs(rest - 1);
        assert_eq!(world.answer(2, 40), "cpu");
        assert_eq!(world.answer(2, 40), "npu");
    }
}

#[test]
fn a_device_that_could_not_load_gets_no_job_until_it_has() {
    let mut world = World::warm(&X_ELITE_1_7B[..2], 8);
    world.queue.health_mut(ACCELERATOR).handle_failure("no driver", true, world.now);
    assert!(!world.queue.health(ACCELERATOR).is_due_for_a_reload(world.now));
    world.now += Duration::from_secs(31);
    assert!(world.queue.health(ACCELERATOR).is_due_for_a_reload(world.now));
    assert_eq!(world.answer(2, 40), "cpu");
    world.queue.health_mut(ACCELERATOR).handle_loaded();
    assert_eq!(world.answer(2, 40), "npu");
}

#[test]
fn an_embedding_goes_where_its_prompt_is_computed_soonest() {
    let mut world = World::warm(&phone(2.0), 1);
    let routes = [CPU, ACCELERATOR].map(Route::whole);
    assert_eq!(world.submit_to(&routes, &GenerateJob::new(vec![1; 500], 0), 1), "gpu");
}
