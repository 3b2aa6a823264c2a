//! The order in which jobs are served, and which engines are loaded for them.

use super::world::{Action, End, POLICY, TICK, World};
use crate::host::scheduler::{EngineDescription, Policy, State, Status};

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
    assert_eq!(world.status(0), Status { state: State::Ready, running: 0, waiting: 2 });
    world.run(20);
    assert_eq!(world.ends(&jobs), [End::Finished, End::Refused, End::Finished].map(Some));
}

#[test]
fn a_later_request_passes_the_waiting_choices_of_one_that_is_being_served() {
    let mut world = World::new(Policy { max_queue: 9, ..POLICY }, &[5]);
    let first = world.submit(0, 2);
    world.follows = Some(first);
    let choices = [3, 3, 3].map(|ticks| world.submit(0, ticks));
    world.run(1);
    world.follows = None;
    let later = world.submit(0, 1);
    world.run(9);
    let sends = [first, choices[0], later, choices[1], choices[2]].map(|job| Action::Send(job, 0));
    assert_eq!(world.log[1..], sends);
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
    assert_eq!((world.ends[&job], world.status(0).state), (End::Finished, State::Ready));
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
fn an_engine_that_keeps_dying_backs_off_ever_longer_and_holds_up_no_other() {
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
    let mut world = World::new(POLICY, &[]);
    for exclusive in [vec!["server".into()], Vec::new(), vec!["server".into()]] {
        world.register(EngineDescription { memory: 1, slots: 2, exclusive, ..Default::default() });
    }
    let jobs = [0, 1, 2].map(|engine| world.submit(engine, 3));
    for _ in 0..12 {
        world.run(1);
        assert!(!world.resident().contains(&0) || !world.resident().contains(&2));
    }
    assert_eq!((world.ends(&jobs), world.resident()), (vec![Some(End::Finished); 3], vec![1, 2]));
}

#[test]
fn a_preload_evicts_nothing() {
    for (memory, expected) in [(5, vec![0, 1]), (6, vec![0])] {
        let mut world = World::new(POLICY, &[5, memory]);
        // Of a split, the second engine is preloaded.
        world.ask(&[(0, 1)], 9, false);
        world.run(1);
        assert_eq!(world.resident(), expected);
    }
}

#[test]
fn a_lease_waits_for_earlier_jobs_and_then_keeps_every_engine_to_its_own() {
    let mut world = World::new(Policy { max_queue: 3, ..POLICY }, &[3, 3, 3]);
    let earlier = world.submit(0, 3);
    let lease = world.lease();
    let later = world.submit(1, 1);
    world.run(9);
    assert_eq!(world.log, [Action::Load(0), Action::Send(earlier, 0), Action::Grant(lease)]);

    let own = world.bench(2, 1);
    let beyond_the_queue = world.submit(0, 1);
    world.run(9);
    assert_eq!(world.ends(&[own, later, beyond_the_queue]), [Some(End::Finished), None, Some(End::Refused)]);

    let next = world.lease();
    world.cancel(lease);
    world.run(9);
    assert_eq!((world.ends[&later], world.log.last()), (End::Finished, Some(&Action::Grant(next))));
}
