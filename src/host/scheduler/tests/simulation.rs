//! A million requests in virtual time, among crashes, hangs, cancellations, evictions and pauses.
//!
//! `World` checks each effect as it comes, and that no job ends twice. A failure names its seed.

use std::collections::VecDeque;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

use super::world::{Action, End, POLICY, Poison, TICK, World};
use crate::{host::scheduler::Policy, shared::job::JobId};

const SEEDS: u64 = 200;
const REQUESTS_A_SEED: usize = 5000;
const ENGINES: usize = 3;
/// A request that takes longer than this has starved. A hang costs 5 ticks, and the longest backoff 16.
const MOST_TICKS: u64 = 200;

struct Simulation {
    seed: u64,
    random: Xoshiro256PlusPlus,
    world: World,
    ticks: u64,
    /// The accepted jobs that have yet to be checked, each with the tick of its arrival.
    open: VecDeque<(JobId, u64)>,
    accepted: usize,
    /// Whether engines also die and hang of no job's doing.
    has_accidents: bool,
}

impl Simulation {
    /// Any two of the engines fit the budget, and all three do not.
    fn new(seed: u64) -> Self {
        let policy = Policy { max_queue: 8, keepalive: Some(6 * TICK), ..POLICY };
        Self {
            seed,
            random: Xoshiro256PlusPlus::seed_from_u64(seed),
            world: World::with_slots(1 + seed as usize % 7, policy, &[5; ENGINES]),
            ticks: 0,
            open: VecDeque::new(),
            accepted: 0,
            has_accidents: seed.is_multiple_of(2),
        }
    }

    fn once_in(&mut self, times: u32) -> bool {
        self.random.random_ratio(1, times)
    }

    /// Most requests are for the model in favour, so that the others have to get past them.
    fn ask(&mut self) {
        let favourite = self.ticks as usize / 50 % ENGINES;
        let engine = if self.once_in(10) { self.random.random_range(0..ENGINES) } else { favourite };
        let other = (engine + 1) % ENGINES;
        let routes = [(engine, engine), (other, other), (engine, other)];
        let routes = if self.once_in(20) { &routes } else { &routes[..1] };
        let is_streamed = self.once_in(2);
        let choices = if self.once_in(50) { 6 } else { 1 };
        for _ in 0..choices {
            let id = self.world.ask(routes, self.random.random_range(1..4), is_streamed);
            if self.world.ends.get(&id) == Some(&End::Refused) {
                break;
            }
            self.world.follows.get_or_insert(id);
            self.accepted += 1;
            self.open.push_back((id, self.ticks));
            if self.once_in(200) {
                let poison = if self.once_in(2) { Poison::Crash } else { Poison::Hang };
                self.world.poisoned.insert(id, poison);
            }
        }
        self.world.follows = None;
    }

    fn disturb(&mut self) {
        if !self.open.is_empty() && self.once_in(5) {
            let (id, _) = self.open[self.random.random_range(0..self.open.len())];
            self.world.cancel(id);
        }
        if self.once_in(50) {
            self.world.pause(self.random.random_range(1..10_000));
        }
        if self.has_accidents && self.once_in(40) {
            let engine = self.random.random_range(0..ENGINES);
            if self.once_in(2) { self.world.exit(engine) } else { self.world.hang(engine) }
        }
    }

    fn tick(&mut self) {
        self.world.run(1);
        self.ticks += 1;
        while let Some(&(id, arrived)) = self.open.front() {
            let Some(&end) = self.world.ends.get(&id) else {
                return assert!(self.ticks - arrived < MOST_TICKS, "seed {}: {id:?} has starved", self.seed);
            };
            let client = self.world.client(id);
            let has_cause =
                self.has_accidents || client.has_seen_output || self.world.poisoned.contains_key(&id);
            assert!(end != End::Failed || has_cause, "seed {}: {id:?} failed: {}", self.seed, client.error);
            self.open.pop_front();
        }
    }

    fn run(mut self) -> World {
        while self.accepted < REQUESTS_A_SEED {
            for _ in 0..self.random.random_range(0..5) {
                self.ask();
            }
            self.disturb();
            self.tick();
        }
        while !self.open.is_empty() {
            self.tick();
        }
        self.world.run(50);
        assert_eq!(self.world.ends.len(), self.world.clients.len(), "seed {}", self.seed);
        assert!(self.world.resident().is_empty(), "seed {}", self.seed);
        assert!(!format!("{:?}", self.world.scheduler).contains("JobId"), "seed {}", self.seed);
        self.world
    }
}

#[test]
#[ignore = "takes a minute"]
fn each_of_a_million_requests_ends_once_none_starves_and_none_fails_for_another_unless_its_stream_was_cut() {
    let ends = [End::Finished, End::Failed, End::Cancelled, End::Refused];
    let mut tally = [0; 4];
    let [mut evictions, mut hangs] = [0; 2];
    for seed in 0..SEEDS {
        let world = Simulation::new(seed).run();
        for (count, end) in tally.iter_mut().zip(ends) {
            *count += world.ends.values().filter(|&&own| own == end).count();
        }
        evictions += world.log.iter().filter(|action| matches!(action, Action::Unload(_))).count();
        hangs += world.log.iter().filter(|action| matches!(action, Action::Kill(_))).count();
    }
    println!("{ends:?}: {tally:?}; {evictions} engines unloaded, and {hangs} hung");
    assert!(tally[0] > 800_000 && tally.into_iter().chain([evictions, hangs]).all(|count| count > 1000));
}
