//! What is computed once, and found again.

use std::fs;

use super::*;
use crate::worker::engine::fake::END;

const EITHER: [Reuse; 2] = [Reuse::AnyPrefix, Reuse::Whole];

/// A system prompt of 200 tokens and a question of 40, each a message, and the opening of a reply.
fn chat(system: Token, question: Token) -> Vec<Token> {
    [&[system; 199][..], &[END], &[question; 39], &[END], &[7, 8]].concat()
}

#[test]
fn conversations_with_one_system_prompt_each_keep_their_cache() {
    for (reuse, shared) in [(Reuse::AnyPrefix, 40), (Reuse::Whole, 0)] {
        let mut simulation = Simulation::new(Limits { reuse, ..ROOMY });
        let prompts = [2, 3].map(|question| [[1; 40], [question; 40]].concat());
        simulation.answer(0, job(&prompts[0], 10));
        assert_eq!(simulation.answer(1, job(&prompts[1], 10)).cached_tokens, shared);
        for (id, prompt) in (0..).zip(&prompts) {
            let next = simulation.follow_up(id, prompt);
            // The reply's last token was sampled, but never evaluated.
            assert_eq!(simulation.answer(id + 2, job(&next, 10)).cached_tokens, 89);
        }
    }
}

#[test]
fn a_probe_neither_reads_nor_feeds_the_cache() {
    let mut simulation = Simulation::new(ROOMY);
    let probe = || GenerateJob { purpose: Purpose::Probe, ..job(&[1; 20], 2) };
    let jobs = [probe(), job(&[1; 20], 2), probe(), job(&[1; 20], 2)];
    let cached: Vec<_> = (0..).zip(jobs).map(|(id, job)| simulation.answer(id, job).cached_tokens).collect();
    assert_eq!(cached, [0, 0, 0, 19]);
}

#[test]
fn twins_evaluate_their_prompt_once_even_where_a_cache_cannot_be_cut() {
    for reuse in [Reuse::AnyPrefix, Reuse::Whole] {
        let mut simulation = Simulation::new(Limits { reuse, ..ROOMY });
        for id in 0..3 {
            simulation.add(id, job(&[1; 100], 1));
        }
        simulation.finish();
        assert_eq!(simulation.evaluated, 99 + 3);
    }
}

#[test]
fn an_image_is_reused_if_it_is_the_same() {
    let mut simulation = Simulation::new(ROOMY);
    let cached = [(0, 1), (1, 1), (2, 2)]
        .map(|(id, image)| simulation.answer(id, with_image(job(&[1; 4], 2), image)).cached_tokens);
    assert_eq!(cached, [0, 14, 4]);
}

#[test]
fn only_prefixes_that_can_be_reused_are_reported() {
    let digests = prefix::digests(Scope::default(), &[1; 50]);
    for (reuse, reported) in [(Reuse::AnyPrefix, &digests[..]), (Reuse::Whole, &digests[2..])] {
        let mut simulation = Simulation::new(Limits { reuse, ..ROOMY });
        simulation.answer(0, job(&[1; 50], 1));
        assert_eq!(simulation.cached, reported);
    }
}

#[test]
fn clients_that_bring_one_new_system_prompt_cause_one_prefill_and_hold_up_no_other() {
    for reuse in EITHER {
        let mut simulation = Simulation::new(Limits { reuse, slots: 5, ..ROOMY });
        for id in 0..4 {
            simulation.add(id, job(&chat(1, 2 + id as Token), 1));
        }
        simulation.add(4, job(&[9; 5], 1));
        simulation.step();
        assert!(simulation.replies[&4].completion.is_some());
        simulation.finish();
        assert_eq!(simulation.evaluated, 200 + 4 * 42 + 5);
    }
}

#[test]
fn shared_cells_count_once() {
    let mut simulation = Simulation::new(Limits { cells: 420, ..ROOMY });
    for id in 0..4 {
        simulation.add(id, job(&chat(1, 2 + id as Token), 10));
    }
    while simulation.replies.len() < 4 {
        simulation.step();
    }
    assert!(simulation.replies.values().all(|reply| reply.text.is_empty()));
}

#[test]
fn a_cancelled_prefill_is_kept_for_the_retry() {
    for reuse in EITHER {
        let mut simulation = Simulation::new(Limits { reuse, ..ROOMY });
        simulation.add(0, job(&[1; 200], 1));
        for _ in 0..3 {
            simulation.step();
        }
        simulation.runner.handle(Command::Cancel(JobId(0))).unwrap();
        assert_eq!(simulation.answer(1, job(&[1; 200], 1)).cached_tokens, 96);
    }
}

#[test]
fn scopes_share_nothing_in_any_tier() {
    let mut simulation = Simulation::with_archive(Limits { slots: 2, ..ROOMY }, 10_000, None);
    let salted = |salt: u8| GenerateJob { scope: Scope::default().within(&[salt]), ..job(&[1; 100], 1) };
    for id in 0..4 {
        simulation.add(id, salted(id as u8));
    }
    simulation.finish();
    assert_eq!((simulation.evaluated, simulation.answer(4, salted(0)).cached_tokens), (400, 99));
}

#[test]
fn a_sequence_that_leaves_the_cells_is_kept_in_memory_until_the_budget_is_spent() {
    for (budget, expected) in [(0, 0), (400, 0), (600, 200)] {
        let mut simulation = Simulation::with_archive(Limits { slots: 1, ..ROOMY }, budget, None);
        for id in 0..3 {
            _ = simulation.answer(id, job(&chat(id as Token, 5), 1));
        }
        assert_eq!(simulation.answer(3, job(&chat(0, 6), 9)).cached_tokens, expected);
        assert_eq!(simulation.replies[&3].text, alone(job(&chat(0, 6), 9)));
    }
}

#[test]
fn a_cache_that_cannot_be_cut_has_checkpoints_after_the_first_and_last_messages_and_at_a_branch() {
    let mut simulation = Simulation::with_archive(Limits { reuse: Reuse::Whole, ..ROOMY }, 10_000, None);
    let without_reasoning = [&chat(1, 2)[..241], &[3; 50], &[END], &[7, 8]].concat();
    let raw = |end| [[4; 100], [end; 100]].concat();
    let prompts = [chat(1, 2), without_reasoning, chat(1, 3), raw(0), raw(1), raw(2)];
    let cached = (0..).zip(prompts).map(|(id, prompt)| simulation.answer(id, job(&prompt, 5)).cached_tokens);
    assert_eq!(Vec::from_iter(cached), [0, 240, 200, 0, 0, 100]);
}

/// The tokens that a new engine finds of a system prompt that an earlier one was asked so many questions with.
fn after_a_restart(reuse: Reuse, questions: u64, meanwhile: impl Fn(&std::path::Path)) -> usize {
    let dir = tempfile::tempdir().unwrap();
    let start = || Simulation::with_archive(Limits { reuse, ..ROOMY }, 10_000, Some(dir.path()));
    let mut first = start();
    for id in 0..questions {
        _ = first.answer(id, job(&chat(1, 2 + id as Token), 5));
    }
    first.runner.handle(Command::Flush).unwrap();
    let mut second = start();
    for file in fs::read_dir(&dir).unwrap() {
        meanwhile(&file.unwrap().path());
    }
    let cached_tokens = second.answer(0, job(&chat(1, 9), 9)).cached_tokens;
    assert_eq!(second.replies[&0].text, alone(job(&chat(1, 9), 9)));
    cached_tokens
}

#[test]
fn a_prefix_outlasts_its_engine_if_it_was_reused_and_its_file_is_whole() {
    for reuse in EITHER {
        assert_eq!([1, 2].map(|questions| after_a_restart(reuse, questions, |_| {})), [0, 200]);
        assert_eq!(after_a_restart(reuse, 2, |file| fs::write(file, "damaged").unwrap()), 0);
    }
}

#[test]
fn a_conversation_that_grows_keeps_one_file() {
    let dir = tempfile::tempdir().unwrap();
    let mut simulation = Simulation::with_archive(ROOMY, 100_000, Some(dir.path()));
    let mut prompt = chat(1, 2);
    for id in 0..20 {
        simulation.answer(id, job(&prompt, 40));
        simulation.runner.flush(id == 19).unwrap();
        prompt = simulation.follow_up(id, &prompt);
    }
    let files = PrefixFolder { dir: dir.path().into(), key: "key".into(), budget: 0 }.list();
    assert!(matches!(&files[..], [file] if file.length() > 1000), "{}", files.len());
}

#[test]
fn a_new_conversation_restores_the_system_prompt_of_a_longer_one_and_leaves_that_one_whole() {
    let dir = tempfile::tempdir().unwrap();
    let start = || Simulation::with_archive(ROOMY, 100_000, Some(dir.path()));
    let mut first = start();
    let mut prompt = chat(1, 2);
    for id in 0..4 {
        first.answer(id, job(&prompt, 40));
        prompt = first.follow_up(id, &prompt);
    }
    first.runner.handle(Command::Flush).unwrap();

    let mut second = start();
    assert_eq!(second.answer(0, job(&chat(1, 3), 9)).cached_tokens, 200);
    second.answer(1, job(&chat(1, 4), 9));
    second.runner.handle(Command::Flush).unwrap();

    let mut third = start();
    assert!(third.answer(0, job(&prompt, 9)).cached_tokens > 350);
    assert_eq!(third.replies[&0].text, alone(job(&prompt, 9)));
}
