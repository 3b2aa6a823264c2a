//! The batcher, the slots and the runner together, on a fake engine in virtual time.

use std::{collections::BTreeMap, time::Duration};

use proptest::prelude::*;

use super::*;
use crate::{
    engine::{Limits, Reuse, fake::FakeEngine},
    protocol::{
        Attachment, Completion, FinishReason, Medium, Purpose, Readout, Sampling, Span, Stage, Token, Wants,
        prefix,
    },
};

const STEP: Duration = Duration::from_millis(10);
const ROOMY: Limits = Limits { cells: 4096, slots: 4, batch: 32, spare_outputs: 2, reuse: Reuse::AnyPrefix };

#[derive(Debug, Default)]
struct Reply {
    text: String,
    readouts: Vec<Readout>,
    completion: Option<Completion>,
    /// What came of its save or its restore.
    moved: Option<bool>,
}

struct Simulation {
    runner: Runner<FakeEngine>,
    now: Instant,
    replies: BTreeMap<u64, Reply>,
    cached: Vec<u64>,
    evaluated: usize,
}

impl Simulation {
    fn new(limits: Limits) -> Self {
        Self {
            runner: Runner::new(Box::new(FakeEngine::new(limits)), None),
            now: Instant::now(),
            replies: BTreeMap::new(),
            cached: Vec::new(),
            evaluated: 0,
        }
    }

    fn add(&mut self, id: u64, job: Job) {
        self.add_stage(id, job, Stage::Whole);
    }

    fn add_stage(&mut self, id: u64, job: Job, stage: Stage) {
        self.runner.handle(Command::Run(JobId(id), job.into(), stage));
    }

    /// Runs a step, and checks the order of events and the cache's accounts.
    fn step(&mut self) {
        let (step, started) = self.runner.plan(self.now);
        assert!(
            self.runner.is_idle() || !step.chunks.is_empty() || step.span.is_some(),
            "jobs wait, and nothing runs"
        );
        self.now += STEP;
        let edited =
            self.runner.batcher.slots().contents().map(|(tokens, _)| tokens.clone()).collect::<Vec<_>>();
        let report = self.runner.run(step, || self.now).unwrap();
        let is_intact = !report.events.iter().any(|(_, event)| matches!(event, Event::NotMoved(_)));
        assert!(edited == self.runner.engine.slots || !is_intact, "the slots do not mirror the engine");
        self.evaluated += report.step.map_or(0, |(tokens, _)| tokens);
        self.cached = report.cached.unwrap_or(self.cached.clone());
        for (JobId(id), event) in started.events.into_iter().chain(report.events) {
            assert!(
                self.replies.get(&id).is_none_or(|reply| reply.completion.is_none()),
                "an event after the end"
            );
            match event {
                Event::Started => {
                    assert!(self.replies.insert(id, Reply::default()).is_none(), "started twice")
                }
                Event::Saved { .. } | Event::Restored { .. } => {
                    self.replies.get_mut(&id).unwrap().moved = Some(true)
                }
                Event::NotMoved(_) => self.replies.get_mut(&id).unwrap().moved = Some(false),
                Event::Part(_) | Event::Failed(_) => panic!("{event:?} of a job with no form"),
                Event::Readout(readout) => self.replies.get_mut(&id).unwrap().readouts.push(readout),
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
    let sampling = Sampling { seed: Some(3), ..Sampling::default() };
    Job { sampling, ignore_eos: true, ..Job::new(prompt.to_vec(), max_tokens) }
}

/// Ends the prompt with an image of two tiles, and a token after it.
fn with_image(mut job: Job, image: u8) -> Job {
    let attachment = Attachment {
        param: String::new(),
        medium: Medium::Image { longest_side: None },
        bytes: vec![image].into(),
    };
    for piece in 0..2 {
        let start = job.prompt.len();
        job.prompt.extend(FakeEngine::stand_ins(&attachment, 5));
        job.media.spans.push(Span { tokens: start..start + 5, attachment: 0, piece });
    }
    job.prompt.push(0);
    job.media.attachments.push(attachment);
    job
}

fn alone(job: Job) -> String {
    reply_alone(job).text
}

fn reply_alone(job: Job) -> Reply {
    let mut simulation = Simulation::new(ROOMY);
    simulation.answer(0, job);
    simulation.replies.remove(&0).unwrap()
}

#[test]
fn prefill_is_timed_to_the_first_token_and_decode_from_it() {
    let completion = Simulation::new(ROOMY).answer(0, job(&[1; 70], 5));
    let expected = Completion {
        reason: FinishReason::Length,
        prompt_tokens: 70,
        cached_tokens: 0,
        generated_tokens: 5,
        reasoning_tokens: 0,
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

#[test]
fn twins_evaluate_their_prompt_once_even_where_a_cache_cannot_be_cut() {
    for reuse in [Reuse::AnyPrefix, Reuse::Whole] {
        let mut simulation = Simulation::new(Limits { reuse, ..ROOMY });
        (0..3).for_each(|id| simulation.add(id, Job { has_twins: true, ..job(&[1; 100], 1) }));
        simulation.finish();
        assert_eq!(simulation.evaluated, 99 + 3);
    }
}

#[test]
fn a_prompt_that_is_read_gives_a_row_for_every_token_though_it_is_cached() {
    let (mut simulation, prompt) = (Simulation::new(ROOMY), Vec::from_iter(0..20));
    simulation.answer(0, job(&prompt, 1));
    simulation.answer(1, Job { wants: Wants::Logits { top: 0, of_prompt: true }, ..job(&prompt, 1) });
    let row = |end| Readout::Logits {
        tokens: Vec::new(),
        logits: FakeEngine::logits_after(&prompt[..=end]).into(),
    };
    assert_eq!(simulation.replies[&1].readouts, Vec::from_iter((0..20).map(row)));
}

#[test]
fn an_image_is_reused_if_it_is_the_same() {
    let mut simulation = Simulation::new(ROOMY);
    let cached = [(0, 1), (1, 1), (2, 2)]
        .map(|(id, image)| simulation.answer(id, with_image(job(&[1; 4], 2), image)).cached_tokens);
    assert_eq!(cached, [0, 14, 4]);
}

/// Has an engine of its own save the job's prompt.
fn prefilled(job: &Job) -> tempfile::TempPath {
    let (mut simulation, file) =
        (Simulation::new(ROOMY), tempfile::NamedTempFile::new().unwrap().into_temp_path());
    simulation.add_stage(0, job.clone(), Stage::Prefill(file.to_path_buf()));
    simulation.finish();
    assert_eq!((simulation.replies[&0].moved, &*simulation.replies[&0].text), (Some(true), ""));
    file
}

#[test]
fn a_restored_job_evaluates_one_token_of_its_prompt() {
    let (mut simulation, job) = (Simulation::new(ROOMY), job(&[1; 300], 1));
    let file = prefilled(&job);
    simulation.add_stage(0, job, Stage::Decode(file.to_path_buf()));
    simulation.step();
    assert_eq!(simulation.replies[&0].completion.unwrap().prefilled_tokens(), 1);
}

#[test]
fn a_move_that_fails_costs_that_job_alone() {
    let gone = tempfile::NamedTempFile::new().unwrap().path().to_owned();
    for stage in [Stage::Prefill(gone.clone()), Stage::Decode(gone.clone())] {
        let mut simulation = Simulation::new(ROOMY);
        simulation.add(0, job(&[2; 5], 9));
        simulation.add_stage(1, job(&[1; 20], 9), stage);
        simulation.add(2, job(&[1; 20], 9));
        simulation.finish();
        assert_eq!((simulation.replies[&1].moved, gone.exists()), (Some(false), false));
        assert_eq!(
            [0, 2].map(|id| simulation.replies[&id].text.clone()),
            [job(&[2; 5], 9), job(&[1; 20], 9)].map(alone)
        );
    }
}

#[test]
fn only_prefixes_that_can_be_reused_are_reported() {
    let digests = prefix::digests(&[1; 50]);
    for (reuse, reported) in [(Reuse::AnyPrefix, &digests[..]), (Reuse::Whole, &digests[2..])] {
        let mut simulation = Simulation::new(Limits { reuse, ..ROOMY });
        simulation.answer(0, job(&[1; 50], 1));
        assert_eq!(simulation.cached, reported);
    }
}

fn any_job(cells: usize) -> impl Strategy<Value = Job> {
    // Few tokens and long runs, so that prompts often share a prefix.
    let prompt = prop::collection::vec((0..2, 1..cells / 8), 1..4)
        .prop_map(|runs| runs.into_iter().flat_map(|(token, count)| vec![token; count]).collect::<Vec<_>>());
    let wants = prop::sample::select(vec![
        Wants::TextAlone,
        Wants::Logprobs { top: 1, of_prompt: false },
        Wants::Logprobs { top: 0, of_prompt: true },
    ]);
    let flags = (any::<[bool; 2]>(), prop::bool::weighted(0.2), prop::option::weighted(0.3, 0..2_u8));
    (prompt, 1..cells, wants, flags).prop_map(
        move |(prompt, limit, wants, ([ignore_eos, has_twins], probe, image))| {
            let purpose = if probe { Purpose::Probe } else { Purpose::Answer };
            let job = image.filter(|_| !wants.reads_prompt()).into_iter().fold(job(&prompt, 0), with_image);
            Job {
                max_tokens: limit.min(cells - job.prompt.len()),
                ignore_eos,
                has_twins,
                purpose,
                wants,
                ..job
            }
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
        let mut simulation = Simulation::new(Limits { cells: 500, slots, batch, spare_outputs: batch % 3, reuse });
        let (mut cancelled, mut files) = (Vec::new(), Vec::new());
        for (id, (job, steps, cancel)) in (0..).zip(arrivals.clone()) {
            if steps % 3 == 0 && job.can_be_split() {
                files.push(prefilled(&job));
                simulation.add_stage(id, job, Stage::Decode(files[files.len() - 1].to_path_buf()));
            } else {
                simulation.add(id, job);
            }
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
                let expected = reply_alone(job);
prop_assert_eq!((reply.text, reply.readouts), (expected.text, expected.readouts));
            }
        }
    }
}
