//! Every job ends exactly once, whatever happens to it and to its engines.

use proptest::prelude::*;

use super::world::{POLICY, TICK, World};
use crate::{host::scheduler::Policy, shared::job::JobId};

const ENGINES: usize = 4;

#[derive(Debug, Clone)]
enum Input {
    Ask { routes: Vec<(usize, usize)>, ticks: u32, is_streamed: bool },
    WarmUp(usize),
    Bench(usize),
    Lease,
    Cancel(prop::sample::Index),
    Crash(usize),
    Hang(usize),
    FillDisk(bool),
    Retire(usize),
    Close,
    Run(u32),
}

fn any_input() -> impl Strategy<Value = Input> {
    let route = prop_oneof![(0..ENGINES).prop_map(|engine| (engine, engine)), (0..ENGINES, 0..ENGINES)];
    let ask = (prop::collection::vec(route, 1..4), 1..6_u32, any::<bool>());
    prop_oneof![
        60 => ask.prop_map(|(routes, ticks, is_streamed)| Input::Ask { routes, ticks, is_streamed }),
        8 => (0..ENGINES).prop_map(Input::WarmUp),
        8 => (0..ENGINES).prop_map(Input::Bench),
        4 => Just(Input::Lease),
        20 => any::<prop::sample::Index>().prop_map(Input::Cancel),
        30 => (0..ENGINES).prop_map(Input::Crash),
        10 => (0..ENGINES).prop_map(Input::Hang),
        4 => any::<bool>().prop_map(Input::FillDisk),
        4 => (0..ENGINES).prop_map(Input::Retire),
        1 => Just(Input::Close),
        80 => (1..4_u32).prop_map(Input::Run),
    ]
}

proptest! {
    /// `World` checks each effect as it comes: the budget, the slots, the order of a split's phases,
    /// and that no client sees a reply begin twice.
    #[test]
    fn every_job_ends_exactly_once_and_idle_and_retired_engines_go(
        memory in prop::array::uniform4(1..=7_u64),
        broken in prop::option::of(0..ENGINES),
        immobile in prop::option::of(0..ENGINES),
        keepalive in 0..9_u32,
        inputs in prop::collection::vec(any_input(), 1..120),
    ) {
        let mut world = World::new(Policy { keepalive: Some(keepalive * TICK), ..POLICY }, &memory[..1]);
        for &memory in &memory[1..] {
            world.register_accelerated(memory);
        }
        world.broken.extend(broken);
        world.immobile.extend(immobile);
        world.submit(0, 1);
        let mut is_retired = [false; ENGINES];
        for input in inputs {
            match input {
                Input::Ask { routes, ticks, is_streamed } => _ = world.ask(&routes, ticks, is_streamed),
                Input::WarmUp(engine) => _ = world.submit(engine, 1),
                Input::Bench(engine) => _ = world.bench(engine, 2),
                Input::Lease => _ = world.lease(),
                Input::Cancel(job) => world.cancel(JobId(job.index(world.clients.len()) as u64)),
                Input::Crash(engine) => world.exit(engine),
                Input::Hang(engine) => world.hang(engine),
                Input::FillDisk(is_full) => world.is_disk_full = is_full,
                Input::Retire(engine) => {
                    is_retired[engine] = true;
                    world.retire(engine);
                }
                Input::Close => world.close(),
                Input::Run(ticks) => world.run(ticks),
            }
        }
        world.run(300);
        while let Some(lease) = world.granted {
            world.cancel(lease);
            world.run(300);
        }
        prop_assert_eq!(world.ends.len(), world.clients.len());
        prop_assert!(world.resident().is_empty());
        prop_assert_eq!(std::array::from_fn(|engine| !world.remembers(engine)), is_retired);
        prop_assert!(!format!("{:?}", world.scheduler).contains("JobId"), "a job is still on record");
    }
}
