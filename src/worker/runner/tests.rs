//! The batcher, the slots and the runner together, on a fake engine in virtual time.

use std::{collections::BTreeMap, time::Duration};

use proptest::prelude::*;

use super::*;
use crate::{
    engine::{Limits, Reuse, fake::FakeEngine},
    protocol::{Completion, FinishReason, Purpose, Sampling, Token},
};

const STEP: Duration = Duration::from_millis(10);
const ROOMY: Limits = Limits { cells: 4096, slots: 4, batch: 32, reuse: Reuse::AnyPrefix };

#[derive(Debug, Default)]
struct Reply {
    text: String,
    completion: Option<Completion>,
}

struct Simulation {
    runner: Runner<FakeEngine>,
    now: Instant,
    replies: BTreeMap<u64, Reply>,
}

impl Simulation {
    fn new(limits: Limits) -> Self {
        Self {
            runner: Runner::new(Box::new(FakeEngine::new(limits))),
            now: Instant::now(),
            replies: BTreeMap::new(),
        }
    }

    fn add(&mut self, id: u64, job: Job) {
        self.runner.handle(Command::Run(JobId(id), job));
    }

    /// Runs a step, and checks the order of events and the cache's accounts.
    fn step(&mut self) {
        let (step, started) = self.runner.plan(self.now);
        assert!(self.runner.is_idle() || !step.chunks.is_empty(), "jobs wait, and nothing runs");
        self.now += STEP;
        let edited =
            self.runner.batcher.slots().contents().map(|(tokens, _)| tokens.clone()).collect::<Vec<_>>();
        let report = self.runner.run(step, || self.now).unwrap();
        assert_eq!(edited, self.runner.engine.slots, "the slots do not mirror the engine");
        for (JobId(id), event) in started.into_iter().chain(report) {
            assert!(
                self.replies.get(&id).is_none_or(|reply| reply.completion.is_none()),
                "an event after the end"
            );
            match event {
                Event::Started => {
                    assert!(self.replies.insert(id, Reply::default()).is_none(), "started twice")
                }
                Event::Token(text) => self.replies.get_mut(&id).unwrap().text += &text,
                Event::Finished(completion) => {
                    self.replies.get_mut(&id).unwrap().completion = Some(completion)
                }
            }
        }
    }

    fn finish(&mut self) {
        while !self.runner.is_idle() {
            self.step();
        }
        assert!(self.runner.batcher.slots().contents().all(|(_, busy)| !busy), "a slot leaked");
    }

    fn answer(&mut self, id: u64, job: Job) -> Completion {
        self.add(id, job);
        self.finish();
        self.replies[&id].completion.unwrap()
    }

    /// The prompt of a conversation's next turn.
    fn follow_up(&self, id: u64, prompt: &[Token]) -> Vec<Token> {
        let reply = self.replies[&id].text.bytes().map(|letter| Token::from(letter - b'a'));
        prompt.iter().copied().chain(reply).chain([9, 9]).collect()
    }
}

fn job(prompt: &[Token], max_tokens: usize) -> Job {
    Job {
        prompt: prompt.to_vec(),
        max_tokens,
        sampling: Sampling { seed: Some(3), ..Sampling::default() },
        stop: Vec::new(),
        ignore_eos: true,
        purpose: Purpose::Answer,
    }
}

fn alone(job: Job) -> String {
    let mut simulation = Simulation::new(ROOMY);
    simulation.answer(0, job);
    simulation.replies.remove(&0).unwrap().text
}

#[test]
fn prefill_is_timed_to_the_first_token_and_decode_from_it() {
    let completion = Simulation::new(ROOMY).answer(0, job(&[1; 70], 5));
    let expected = Completion {
        reason: FinishReason::Length,
        prompt_tokens: 70,
        cached_tokens: 0,
        generated_tokens: 5,
        prefill: 3 * STEP,
        decode: 4 * STEP,
    };
    assert_eq!(completion, expected);
}

#[test]
fn a_reply_ends_at_the_end_token_unless_that_is_ignored() {
    let ended = Simulation::new(ROOMY).answer(0, Job { ignore_eos: false, ..job(&[1], 1000) });
    assert_eq!(ended.reason, FinishReason::EndOfText);
    assert_eq!(alone(job(&[1], 1000)).len(), 1000);
}

#[test]
fn a_stream_gets_a_token_every_step_while_a_long_prompt_is_prefilled() {
    let mut simulation = Simulation::new(ROOMY);
    simulation.add(0, job(&[1], 50));
    simulation.step();
    simulation.add(1, job(&[2; 300], 1));
    (0..10).for_each(|_| simulation.step());
    assert_eq!((simulation.replies[&0].text.len(), simulation.replies[&1].text.len()), (11, 1));
}

#[test]
fn a_cancelled_job_frees_its_slot_for_the_next_step() {
    let mut simulation = Simulation::new(Limits { slots: 1, ..ROOMY });
    simulation.add(0, job(&[1], 50));
    simulation.add(1, job(&[2], 50));
    simulation.step();
    simulation.runner.handle(Command::Cancel(JobId(0)));
    simulation.step();
    assert_eq!((simulation.replies[&0].text.len(), simulation.replies[&1].text.len()), (1, 1));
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
    let probe = || Job { purpose: Purpose::Probe, ..job(&[1; 20], 2) };
    let jobs = [probe(), job(&[1; 20], 2), probe(), job(&[1; 20], 2)];
    let cached: Vec<_> = (0..).zip(jobs).map(|(id, job)| simulation.answer(id, job).cached_tokens).collect();
    assert_eq!(cached, [0, 0, 0, 19]);
}

#[test]
fn jobs_that_outgrow_the_cache_together_are_preempted_and_resume_unchanged() {
    let mut simulation = Simulation::new(Limits { cells: 400, ..ROOMY });
    let jobs = [job(&[1; 10], 390), job(&[2; 10], 390)];
    (0..).zip(jobs.clone()).for_each(|(id, job)| simulation.add(id, job));
    (0..390).for_each(|_| simulation.step());
    assert_eq!((simulation.replies[&0].text.len(), simulation.replies[&1].text.len()), (390, 191));
    simulation.finish();
    assert_eq!([0, 1].map(|id| simulation.replies[&id].text.clone()), jobs.map(alone));
}

fn any_job(cells: usize) -> impl Strategy<Value = Job> {
    // Few tokens and long runs, so that prompts often share a prefix.
    let prompt = prop::collection::vec((0..2, 1..cells / 8), 1..4)
        .prop_map(|runs| runs.into_iter().flat_map(|(token, count)| vec![token; count]).collect::<Vec<_>>());
    (prompt, 1..cells, any::<bool>(), prop::bool::weighted(0.2)).prop_map(
        move |(prompt, limit, ignore_eos, probe)| Job {
            ignore_eos,
            purpose: if probe { Purpose::Probe } else { Purpose::Answer },
            ..job(&prompt, limit.min(cells - prompt.len()))
        },
    )
}

proptest! {
    /// The fake engine and `step` hold the accounts: no cell, slot or batch is ever overdrawn.
    #[test]
    fn every_job_ends_once_with_the_reply_that_it_would_get_alone(
        slots in 1..5_usize,
        batch in 4..40_usize,
        reuse in prop::sample::select(&[Reuse::AnyPrefix, Reuse::Whole, Reuse::WholeBefore(1)][..]),
        arrivals in prop::collection::vec((any_job(500), 0..60, prop::option::weighted(0.2, 0..12_u64)), 1..12),
    ) {
        let mut simulation = Simulation::new(Limits { cells: 500, slots, batch, reuse });
        let mut cancelled = Vec::new();
        for (id, (job, steps, cancel)) in (0..).zip(arrivals.clone()) {
            simulation.add(id, job);
            (0..steps).for_each(|_| simulation.step());
            if let Some(target) = cancel.filter(|&target| target <= id) {
                simulation.runner.handle(Command::Cancel(JobId(target)));
                cancelled.push(target);
            }
        }
        simulation.finish();
        for (id, (job, ..)) in (0..).zip(arrivals) {
            let reply = simulation.replies.remove(&id).unwrap_or_default();
            if cancelled.contains(&id) {
                prop_assert!(alone(job).starts_with(&reply.text));
            } else {
                prop_assert!(reply.completion.is_some());
                prop_assert_eq!(reply.text, alone(job));
            }
        }
    }
}
