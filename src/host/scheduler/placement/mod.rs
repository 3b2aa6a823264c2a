//! Chooses, of the routes that a job may take, the one on which it is predicted to finish first.
//!
//! Like the scheduler, whose engine ids it shares, it is told what happens and reads no clock.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use super::{EngineId, Scheduler, State, profile::Profile};
use crate::shared::{
    device::Costs,
    job::{Job, JobId, Purpose, prefix},
};

/// The tokens that a model's replies are taken to have, until some have been seen.
const FIRST_GUESS: f64 = 256.0;
/// How far each reply moves that guess.
const REPLY_WEIGHT: f64 = 0.25;
/// A split keeps two engines loaded, so it must win by more than a prediction errs.
const SPLIT_HANDICAP: f64 = 1.05;

/// The engine that evaluates a job's prompt, and the one that generates its reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Route {
    pub prefill: EngineId,
    pub decode: EngineId,
}

impl Route {
    pub(crate) fn whole(engine: EngineId) -> Self {
        Self { prefill: engine, decode: engine }
    }

    pub(crate) fn is_split(self) -> bool {
        self.prefill != self.decode
    }

    pub(crate) fn engines(self) -> [EngineId; 2] {
        [self.prefill, self.decode]
    }
}

#[derive(Debug, Default)]
struct Engine {
    model: String,
    /// Engines with one of these in common take turns.
    units: Vec<String>,
    profile: Profile,
    cached: HashSet<u64>,
    /// The seconds that jobs have lost because it was not loaded. They are set against its load, so
    /// that a stream of short jobs brings in the faster engine, which no one of them would wait for.
    regret: f64,
    cannot_move: bool,
}

/// The tokens that a job is expected still to evaluate and to generate.
#[derive(Debug, Clone, Copy)]
struct Work {
    route: Route,
    prompt: usize,
    output: usize,
}

#[derive(Debug, Default)]
pub(crate) struct Placer {
    engines: Vec<Engine>,
    jobs: BTreeMap<JobId, Work>,
    /// The typical length of each model's replies.
    replies: HashMap<String, f64>,
}

impl Placer {
    pub(crate) fn register(&mut self, model: &str, units: Vec<String>, costs: Option<Costs>) {
        let mut engine = Engine { model: model.into(), units, ..Engine::default() };
        costs.into_iter().for_each(|costs| engine.profile.calibrate(costs));
        self.engines.push(engine);
    }

    pub(crate) fn profile(&self, engine: EngineId) -> &Profile {
        &self.engines[engine].profile
    }

    /// Counts the job as work on the route that it gives. There must be a route. Those that have
    /// failed or were never measured are taken only if all have, the first first.
    pub(crate) fn place(
        &mut self,
        id: JobId,
        job: &Job,
        routes: &[Route],
        scheduler: &Scheduler,
        now: Instant,
    ) -> Route {
        self.remove(id);
        let digests = match job {
            Job::Generate(job) => prefix::digests(job.scope, &job.prompt),
            Job::Embed(_) => Vec::new(),
        };
        let works = routes.iter().map(|&route| self.work(job, &digests, route));
        let sound: Vec<Work> = works.filter(|work| self.is_sound(work.route, scheduler, now)).collect();
        let forecast = Forecast { placer: self, scheduler, now, length: job.prompt_tokens() };
        let best = |loads| {
            let times = sound.iter().map(|work| (*work, forecast.finish(work, loads)));
            times.min_by(|(_, one), (_, other)| one.total_cmp(other))
        };
        // Benchmarks and warm-ups are about an engine once it is loaded.
        let work = match best(job.purpose() == Purpose::Answer).zip(best(false)) {
            Some(((work, _), (ideal, ideal_time))) => {
                let lost = forecast.finish(&work, false) - ideal_time;
                let unloaded = |&engine: &EngineId| scheduler.engines[engine].state == State::Unloaded;
                ideal
                    .route
                    .engines()
                    .into_iter()
                    .find(unloaded)
                    .inspect(|&engine| self.engines[engine].regret += lost);
                work
            }
            None => self.work(job, &digests, routes[0]),
        };
        self.jobs.insert(id, work);
        work.route
    }

    pub(crate) fn remove(&mut self, job: JobId) {
        self.jobs.remove(&job);
    }

    pub(crate) fn handle_loaded(&mut self, engine: EngineId, time: Duration, calibration: Option<Costs>) {
        let engine = &mut self.engines[engine];
        calibration.into_iter().for_each(|costs| engine.profile.calibrate(costs));
        engine.profile.observe_load(time);
        (engine.regret, engine.cannot_move) = (0.0, false);
    }

    pub(crate) fn handle_step(&mut self, engine: EngineId, mut tokens: usize, time: Duration, now: Instant) {
        self.engines[engine].profile.observe_step(tokens, time, now);
        for work in self.jobs.values_mut().filter(|work| work.route.prefill == engine) {
            let done = work.prompt.min(tokens);
            (work.prompt, tokens) = (work.prompt - done, tokens - done);
        }
    }

    pub(crate) fn handle_cached(&mut self, engine: EngineId, digests: Vec<u64>) {
        self.engines[engine].cached = digests.into_iter().collect();
    }

    /// A split job has left its first engine.
    pub(crate) fn handle_saved(&mut self, job: JobId) {
        self.jobs
            .entry(job)
            .and_modify(|work| *work = Work { route: Route::whole(work.route.decode), prompt: 0, ..*work });
    }

    pub(crate) fn handle_token(&mut self, job: JobId) {
        self.jobs.entry(job).and_modify(|work| (work.prompt, work.output) = (0, (work.output - 1).max(1)));
    }

    /// `reply` is the length of a reply that the model itself chose to end.
    pub(crate) fn handle_finished(&mut self, engine: EngineId, reply: Option<usize>) {
        let engine = &mut self.engines[engine];
        engine.profile.observe_success();
        if let Some(reply) = reply {
            let typical = self.replies.entry(engine.model.clone()).or_insert(FIRST_GUESS);
            *typical += (reply as f64 - *typical) * REPLY_WEIGHT;
        }
    }

    pub(crate) fn handle_not_moved(&mut self, engine: EngineId) {
        self.engines[engine].cannot_move = true;
    }

    /// `state` is the one that the engine was in.
    pub(crate) fn handle_exit(&mut self, engine: EngineId, state: State, now: Instant) {
        self.engines[engine].cached.clear();
        if state != State::Unloading {
            self.engines[engine].profile.observe_failure(state == State::Loading, now);
        }
    }

    fn work(&self, job: &Job, digests: &[u64], route: Route) -> Work {
        let engine = &self.engines[route.prefill];
        let last = digests.iter().rposition(|digest| engine.cached.contains(digest));
        let cached =
            last.filter(|_| job.purpose() == Purpose::Answer).map_or(0, |last| (last + 1) * prefix::BLOCK);
        let typical = self.replies.get(&engine.model).copied().unwrap_or(FIRST_GUESS).ceil() as usize;
        let output = match job {
            Job::Generate(job) if job.ignore_eos => job.max_tokens,
            Job::Generate(job) => job.max_tokens.min(typical),
            Job::Embed(_) => 0,
        };
        Work { route, prompt: job.prompt_tokens() - cached, output }
    }

    fn is_sound(&self, route: Route, scheduler: &Scheduler, now: Instant) -> bool {
        let engines = route.engines().map(|engine| &self.engines[engine]);
        engines.iter().all(|engine| engine.profile.usual().is_some() && !engine.profile.is_passed_over(now))
            && !(route.is_split()
                && (scheduler.are_rivals(route.prefill, route.decode)
                    || engines.iter().any(|engine| engine.cannot_move)))
    }
}

/// Predicts, in seconds from now, for a job with a prompt of `length` tokens.
struct Forecast<'a> {
    placer: &'a Placer,
    scheduler: &'a Scheduler,
    now: Instant,
    length: usize,
}

impl Forecast<'_> {
    fn finish(&self, work: &Work, counts_loads: bool) -> f64 {
        let Route { prefill, decode } = work.route;
        let load = |engine| if counts_loads { self.load(engine) } else { 0.0 };
        let mut first_token = load(prefill) + self.wait(prefill) + self.costs(prefill).of_step(work.prompt);
        if work.route.is_split() {
            // The second engine loads, and works off its queue, while the first prefills.
            let saved = first_token + self.costs(prefill).of_move(self.length);
            let free = load(prefill) + load(decode) + self.wait(decode);
            first_token = saved.max(free) + self.costs(decode).of_move(self.length) + self.costs(decode).step;
        }
        // The first token comes out of prefill, and an embedding has none at all.
        (first_token + self.decode(decode, work.output.saturating_sub(1)))
            * if work.route.is_split() { SPLIT_HANDICAP } else { 1.0 }
    }

    fn load(&self, engine: EngineId) -> f64 {
        let load = (self.costs(engine).load - self.placer.engines[engine].regret).max(0.0);
        let will_be_evicted = || self.jobs().any(|work| self.scheduler.are_rivals(work.route.decode, engine));
        match self.scheduler.engines[engine].state {
            State::Ready if !will_be_evicted() => 0.0,
            State::Loading => load / 2.0,
            _ => load,
        }
    }

    /// Until the engine has a free slot and no earlier prompt to evaluate.
    fn wait(&self, engine: EngineId) -> f64 {
        let (mut time, mut slots) = (0.0, vec![0; self.scheduler.engines[engine].slots]);
        for &Work { route, prompt, output } in self.jobs() {
            if self.scheduler.are_rivals(route.prefill, engine) || self.share_a_unit(route.prefill, engine) {
                time += prompt as f64 * self.costs(route.prefill).token;
            }
            if self.scheduler.are_rivals(route.decode, engine) {
                time += output as f64 * self.costs(route.decode).step;
            } else if route.decode == engine {
                slots.iter_mut().min().into_iter().for_each(|steps| *steps += output);
            }
        }
        time + slots.into_iter().min().unwrap_or(0) as f64 * self.costs(engine).step
    }

    /// While it lasts, another reply adds a token to each step, and another engine its own step.
    fn decode(&self, engine: EngineId, steps: usize) -> f64 {
        let (mut batched, mut turns) = (0, BTreeMap::<EngineId, usize>::new());
        for work in self.jobs().filter(|work| self.share_a_unit(work.route.decode, engine)) {
            let together = work.output.min(steps);
            if work.route.decode == engine {
                batched += together;
            } else {
                turns
                    .entry(work.route.decode)
                    .and_modify(|turns| *turns = together.max(*turns))
                    .or_insert(together);
            }
        }
        let batched = batched.min(steps * (self.scheduler.engines[engine].slots - 1));
        let others: f64 = turns.into_iter().map(|(other, turns)| turns as f64 * self.costs(other).step).sum();
        steps as f64 * self.costs(engine).step + batched as f64 * self.costs(engine).token + others
    }

    fn jobs(&self) -> impl Iterator<Item = &Work> {
        self.placer.jobs.values()
    }

    fn costs(&self, engine: EngineId) -> Costs {
        self.placer.engines[engine].profile.costs(self.now).unwrap_or_default()
    }

    fn share_a_unit(&self, one: EngineId, other: EngineId) -> bool {
        self.placer.engines[one].units.iter().any(|unit| self.placer.engines[other].units.contains(unit))
    }
}
