//! Chooses, of the routes that a job may take, the one on which it is predicted to finish first.

#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

use super::{
    engine::{EngineId, Route, State},
    queue::Queue,
    speed::Speed,
};
use crate::shared::{
    device::Costs,
    job::{Job, Purpose, prefix},
};

/// The tokens that a model's replies are taken to have, until some have been seen.
const FIRST_GUESS: f64 = 256.0;
/// How far each reply moves that guess.
const REPLY_WEIGHT: f64 = 0.25;
/// A split keeps two engines loaded, so it must win by more than a prediction errs.
const SPLIT_HANDICAP: f64 = 1.05;

/// The tokens that a job is expected still to evaluate and to generate, and the engines that do so.
#[derive(Debug, Clone, Copy)]
pub(super) struct Work {
    pub route: Route,
    prompt: usize,
    output: usize,
}

impl Work {
    /// Counts up to so many tokens of a step as this job's prompt. Gives how many that was.
    pub(super) fn evaluate(&mut self, tokens: usize) -> usize {
        let done = self.prompt.min(tokens);
        self.prompt -= done;
        done
    }

    /// A split job has left its first engine.
    pub(super) fn handle_saved(&mut self) {
        self.route = Route::whole(self.route.decode);
        self.prompt = 0;
    }

    /// A reply that runs longer than was expected is always taken to have one more token.
    pub(super) fn handle_token(&mut self) {
        self.prompt = 0;
        self.output = self.output.saturating_sub(1).max(1);
    }
}

/// What the placer has learnt of one engine.
#[derive(Debug)]
struct Profile {
    model: String,
    speed: Speed,
    /// The digests of the prefixes that it has cached.
    cached: HashSet<u64>,
    /// The seconds that jobs have lost because it was not loaded. They are set against its load, so
    /// that a stream of short jobs brings in the faster engine, which no one of them would wait for.
    regret: f64,
}

#[derive(Debug, Default)]
pub(super) struct Placer {
    engines: BTreeMap<EngineId, Profile>,
    /// The typical length of each model's replies.
    replies: HashMap<String, f64>,
}

impl Placer {
    pub(super) fn register(&mut self, engine: EngineId, model: String, costs: Option<Costs>) {
        self.engines
            .insert(engine, Profile { model, speed: Speed::new(costs), cached: HashSet::new(), regret: 0.0 });
    }

    pub(super) fn remove(&mut self, engine: EngineId) {
        self.engines.remove(&engine);
        self.replies.retain(|model, _| self.engines.values().any(|profile| profile.model == *model));
    }

    pub(super) fn usual_costs(&self, engine: EngineId) -> Option<Costs> {
        self.engines[&engine].speed.usual()
    }

    /// Chooses a route for a job that comes after the `earlier` work. There must be a route. If every
    /// route has an engine that has failed or was never measured, the first is taken.
    pub(super) fn place(
        &mut self,
        job: &Job,
        routes: &[Route],
        earlier: &[Work],
        queue: &Queue,
        now: Instant,
    ) -> Work {
        let digests = match job {
            Job::Generate(job) => prefix::digests(job.scope, &job.prompt),
            Job::Embed(_) => Vec::new(),
        };
        let sound = routes.iter().filter(|&&route| self.is_sound(route, queue, now));
        let options: Vec<Work> = sound.map(|&route| self.work(job, &digests, route)).collect();
        let forecast = Forecast { placer: self, queue, earlier, now, length: job.prompt_tokens() };
        // Benchmarks and warm-ups are about an engine once it is loaded.
        let counts_loads = job.purpose() == Purpose::Answer;
        let (Some(chosen), Some(ideal)) =
            (forecast.best(&options, counts_loads), forecast.best(&options, false))
        else {
            return self.work(job, &digests, routes[0]);
        };
        let lost = forecast.finish(&chosen, false) - forecast.finish(&ideal, false);
        if let Some(engine) = ideal.route.engines().into_iter().find(|&id| queue.state(id) == State::Unloaded)
        {
            self.profile(engine).regret += lost;
        }
        chosen
    }

    pub(super) fn handle_loaded(&mut self, engine: EngineId, time: Duration, calibration: Option<Costs>) {
        let profile = self.profile(engine);
        if let Some(costs) = calibration {
            profile.speed.calibrate(costs);
        }
        profile.speed.observe_load(time);
        profile.regret = 0.0;
    }

    pub(super) fn handle_step(&mut self, engine: EngineId, tokens: usize, time: Duration, now: Instant) {
        self.profile(engine).speed.observe_step(tokens, time, now);
    }

    pub(super) fn handle_heat(&mut self, engine: EngineId, is_hot: bool, now: Instant) {
        self.profile(engine).speed.observe_heat(is_hot, now);
    }

    pub(super) fn handle_cached(&mut self, engine: EngineId, digests: Vec<u64>) {
        self.profile(engine).cached = digests.into_iter().collect();
    }

    /// The model itself chose to end a reply after so many tokens.
    pub(super) fn handle_reply(&mut self, engine: EngineId, tokens: usize) {
        let typical = self.replies.entry(self.engines[&engine].model.clone()).or_insert(FIRST_GUESS);
        *typical += (tokens as f64 - *typical) * REPLY_WEIGHT;
    }

    fn work(&self, job: &Job, digests: &[u64], route: Route) -> Work {
        let profile = &self.engines[&route.prefill];
        let last = digests.iter().rposition(|digest| profile.cached.contains(digest));
        let cached =
            last.filter(|_| job.purpose() == Purpose::Answer).map_or(0, |last| (last + 1) * prefix::BLOCK);
        let typical = self.replies.get(&profile.model).copied().unwrap_or(FIRST_GUESS).ceil() as usize;
        let output = match job {
            Job::Generate(job) if job.ignore_eos => job.max_tokens,
            Job::Generate(job) => job.max_tokens.min(typical),
            Job::Embed(_) => 0,
        };
        Work { route, prompt: job.prompt_tokens() - cached, output }
    }

    fn is_sound(&self, route: Route, queue: &Queue, now: Instant) -> bool {
        let is_usable = |engine| {
            let health = queue.health(engine);
            self.usual_costs(engine).is_some()
                && !health.is_passed_over(now)
                && (health.can_move() || !route.is_split())
        };
        route.engines().into_iter().all(is_usable) && !queue.are_rivals(route.prefill, route.decode)
    }

    fn profile(&mut self, engine: EngineId) -> &mut Profile {
        self.engines.get_mut(&engine).expect("the engine is registered")
    }
}

/// Predicts, in seconds from now, for a job with a prompt of `length` tokens.
struct Forecast<'a> {
    placer: &'a Placer,
    queue: &'a Queue,
    earlier: &'a [Work],
    now: Instant,
    length: usize,
}

impl Forecast<'_> {
    fn best(&self, options: &[Work], counts_loads: bool) -> Option<Work> {
        let times = options.iter().map(|work| (*work, self.finish(work, counts_loads)));
        times.min_by(|(_, one), (_, other)| one.total_cmp(other)).map(|(work, _)| work)
    }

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
        let load = (self.costs(engine).load - self.placer.engines[&engine].regret).max(0.0);
        let will_be_evicted =
            || self.earlier.iter().any(|work| self.queue.are_rivals(work.route.decode, engine));
        match self.queue.state(engine) {
            State::Ready if !will_be_evicted() => 0.0,
            State::Loading => load / 2.0,
            _ => load,
        }
    }

    /// The time until the engine has a free slot and no earlier prompt to evaluate.
    fn wait(&self, engine: EngineId) -> f64 {
        let mut time = 0.0;
        let mut slots = vec![0; self.queue.description(engine).slots];
        for &Work { route, prompt, output } in self.earlier {
            if self.queue.are_rivals(route.prefill, engine) || self.share_a_unit(route.prefill, engine) {
                time += prompt as f64 * self.costs(route.prefill).token;
            }
            if self.queue.are_rivals(route.decode, engine) {
                time += output as f64 * self.costs(route.decode).step;
            } else if route.decode == engine
                && let Some(steps) = slots.iter_mut().min()
            {
                *steps += output;
            }
        }
        time + slots.into_iter().min().unwrap_or(0) as f64 * self.costs(engine).step
    }

    /// The time of so many decode steps. Another reply in the batch adds a token to each step, and
    /// another engine on the same hardware adds a step of its own, for as long as they last.
    fn decode(&self, engine: EngineId, steps: usize) -> f64 {
        let mut batched = 0;
        let mut turns = BTreeMap::<EngineId, usize>::new();
        for work in self.earlier.iter().filter(|work| self.share_a_unit(work.route.decode, engine)) {
            let together = work.output.min(steps);
            if work.route.decode == engine {
                batched += together;
            } else {
                let longest = turns.entry(work.route.decode).or_default();
                *longest = together.max(*longest);
            }
        }
        let batched = batched.min(steps * (self.queue.description(engine).slots - 1));
        let others: f64 = turns.into_iter().map(|(other, turns)| turns as f64 * self.costs(other).step).sum();
        steps as f64 * self.costs(engine).step + batched as f64 * self.costs(engine).token + others
    }

    fn costs(&self, engine: EngineId) -> Costs {
        self.placer.engines[&engine].speed.predicted(self.now).unwrap_or_default()
    }

    fn share_a_unit(&self, one: EngineId, other: EngineId) -> bool {
        self.queue
            .description(one)
            .units
            .iter()
            .any(|unit| self.queue.description(other).units.contains(unit))
    }
}
