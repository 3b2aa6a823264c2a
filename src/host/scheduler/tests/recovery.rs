//! What becomes of a job when its engine fails, lacks memory or is retired.

use super::world::{Action, End, POLICY, Poison, World};
use crate::host::scheduler::{EngineId, Route, job::MOST_SENDINGS};

#[test]
fn a_request_is_run_again_once_unless_its_client_has_seen_some_of_it() {
    let mut world = World::new(POLICY, &[5]);
    let [whole, streamed] = [false, true].map(|is_streamed| world.ask(&[(0, 0)], 9, is_streamed));
    world.run(3);
    world.exit(0);
    assert_eq!(world.ends(&[whole, streamed]), [None, Some(End::Failed)]);
    assert!(world.client(whole).warnings[0].starts_with("the request was run again"));
    world.run(3);
    world.exit(0);
    assert_eq!(world.ends[&whole], End::Failed);
}

#[test]
fn the_jobs_of_a_dead_engine_are_run_again_one_at_a_time_so_that_only_the_culprit_fails() {
    for poison in [Poison::Crash, Poison::Hang] {
        let mut world = World::with_slots(4, POLICY, &[5]);
        let [before, culprit, after] = [0; 3].map(|_| world.ask(&[(0, 0)], 5, false));
        world.poisoned.insert(culprit, poison);
        world.run(9);
        let newcomer = world.ask(&[(0, 0)], 9, true);
        world.run(40);
        let expected = [End::Finished, End::Failed, End::Finished, End::Finished];
        assert_eq!(world.ends(&[before, culprit, after, newcomer]), expected.map(Some));
    }
}

#[test]
fn a_pause_is_not_a_hang() {
    let mut world = World::new(POLICY, &[5]);
    let job = world.ask(&[(0, 0)], 9, true);
    for _ in 0..9 {
        world.run(1);
        world.pause(1000);
    }
    world.run(1);
    assert_eq!(world.ends[&job], End::Finished);
}

#[test]
fn a_job_that_kills_its_engine_before_it_starts_does_not_go_round_for_ever() {
    let mut world = World::new(POLICY, &[5]);
    let job = world.submit(0, 1);
    for _ in 0..20 {
        world.run(1);
        if world.log.last() == Some(&Action::Send(job, 0)) {
            world.exit(0);
        }
    }
    let sendings = world.log.iter().filter(|&&action| action == Action::Send(job, 0)).count();
    assert_eq!((sendings, world.ends[&job]), (MOST_SENDINGS, End::Failed));
}

#[test]
fn a_request_with_a_choice_falls_back_and_says_why() {
    let mut world = World::new(POLICY, &[5, 5]);
    world.broken.insert(0);
    let job = world.ask(&[(0, 0), (1, 1)], 1, true);
    world.run(3);
    assert_eq!(world.ends[&job], End::Finished);
    assert_eq!(
        world.client(job).warnings,
        ["`device0` was passed over because it failed: it failed its canary"]
    );
}

#[test]
fn a_split_that_cannot_move_runs_whole_if_it_may_and_fails_if_not() {
    let mut world = World::new(POLICY, &[5, 5]);
    let routes = [(0, 0), (1, 1), (0, 1)];
    let moved = world.ask(&routes, 9, true);
    world.run(20);
    assert!(world.ends[&moved] == End::Finished && world.client(moved).route.unwrap().is_split());

    let mut world = World::new(POLICY, &[5, 5]);
    world.immobile.insert(1);
    let [free, bound] = [&routes[..], &[(0, 1)]].map(|routes| world.ask(routes, 9, true));
    world.run(20);
    assert_eq!(world.ends(&[free, bound]), [End::Finished, End::Failed].map(Some));
    assert_eq!(world.client(free).warnings, ["a split was given up: no room"]);
    assert!(world.client(bound).error.contains("could not be moved"));
}

#[test]
fn idle_engines_give_way_to_one_that_finds_their_device_full() {
    let mut world = World::new(POLICY, &[1]);
    world.register_accelerated(4);
    world.register_accelerated(4);
    for engine in [0, 1] {
        world.submit(engine, 1);
        world.run(2);
    }
    world.log.clear();
    let job = world.ask(&[(2, 2)], 1, true);
    world.run(5);
    assert_eq!(world.log, [Action::Load(2), Action::Unload(1), Action::Load(2), Action::Send(job, 2)]);
    assert!(world.ends[&job] == End::Finished && world.client(job).warnings.is_empty());
}

#[test]
fn a_load_fails_as_before_if_the_device_is_busy_or_too_small_or_the_cause_is_another() {
    for (ticks, memory, is_broken, loads, resident) in
        [(99, 4, false, 1, vec![0]), (1, 7, false, 2, vec![]), (1, 4, true, 1, vec![0])]
    {
        let mut world = World::new(POLICY, &[]);
        world.register_accelerated(3);
        world.register_accelerated(memory);
        world.broken.extend(is_broken.then_some(1));
        world.submit(0, ticks);
        world.run(2);
        let job = world.ask(&[(1, 1)], 1, true);
        world.run(9);
        assert_eq!(world.log.iter().filter(|&&action| action == Action::Load(1)).count(), loads);
        assert_eq!((world.ends[&job], world.resident()), (End::Failed, resident));
    }
}

#[test]
fn a_retired_engine_stays_for_the_jobs_that_may_need_it_and_then_is_forgotten() {
    let mut world = World::new(POLICY, &[5, 5]);
    let job = world.ask(&[(0, 0), (1, 1)], 5, false);
    world.run(2);
    assert_eq!(world.client(job).route, Some(Route::whole(EngineId(0))));
    world.retire(1);
    let late = world.submit(1, 1);
    world.exit(0);
    world.run(9);
    assert_eq!(world.ends(&[job, late]), [End::Finished, End::Refused].map(Some));
    assert!(world.log.ends_with(&[Action::Unload(1), Action::Remove(1)]));
    assert_eq!([0, 1].map(|engine| world.remembers(engine)), [true, false]);
    // This checks that the next id is a new one.
    world.register_accelerated(1);
}
