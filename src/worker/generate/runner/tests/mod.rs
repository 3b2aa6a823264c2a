//! The batcher, the slots and the runner together, on a fake engine in virtual time.

mod caching;
mod drafts;
mod neighbours;

use std::collections::BTreeMap;

use proptest::prelude::*;

use super::*;
use crate::{
    shared::job::{
        Completion, Constraint, DraftKind, FinishReason, Handover, Job, Output, OutputRequest, PrefixFolder,
        Purpose, Rule, Sampling, Scope, Signal, Span, SpecType, Speculation, Token,
    },
    worker::engine::{
        Limits, Reuse,
        fake::{BYTES_PER_TOKEN, FakeDecoder, Letters, STEP, TOKEN},
    },
};

const ROOMY: Limits = Limits {
    cells: 4096,
    slots: 4,
    batch: 32,
    spare_outputs: 2,
    reuse: Reuse::AnyPrefix,
    is_recurrent: false,
    encodes_from_start: false,
    has_exact_mode: false,
};

#[derive(Debug, Default)]
struct Reply {
    text: String,
    outputs: Vec<Output>,
    completion: Option<Completion>,
    /// What came of its save or its restore.
    moved: Option<bool>,
    has_no_numbers: bool,
    failure: String,
}

struct Simulation {
    runner: Runner<FakeDecoder>,
    replies: BTreeMap<u64, Reply>,
    cached: Vec<u64>,
    evaluated: usize,
}

impl Simulation {
    fn new(limits: Limits) -> Self {
        Self::with_archive(limits, 0, None)
    }

    /// The budget is in tokens.
    fn with_archive(limits: Limits, budget: u64, dir: Option<&std::path::Path>) -> Self {
        let folder = dir.map(|dir| PrefixFolder { dir: dir.into(), key: "key".into(), budget: 1 << 20 });
        let engine = FakeDecoder::new(limits);
        let archive = Archive::open(&engine, budget * BYTES_PER_TOKEN, folder).unwrap();
        Self {
            runner: Runner::new(
                Box::new(engine),
                Language { vocabulary: Box::new(Letters), compiler: None },
                archive,
            ),
            replies: BTreeMap::new(),
            cached: Vec::new(),
            evaluated: 0,
        }
    }

    fn add(&mut self, id: u64, job: GenerateJob) {
        self.add_stage(id, job, Stage::Whole);
    }

    fn add_stage(&mut self, id: u64, job: GenerateJob, stage: Stage) {
        self.runner.handle(Command::Run(JobId(id), job, stage)).unwrap();
    }

    /// Runs a step, and checks the order of events and the cache's accounts.
    fn step(&mut self) {
        let now = self.runner.engine.now.clone();
        let (mut step, started) = self.runner.plan(|| now.get()).unwrap();
        let waits = self.runner.is_choosing() || self.runner.batcher.encoding().is_some();
        assert!(self.runner.is_idle() || waits || !step.is_empty(), "jobs wait, and nothing runs");
        let mut report = self.runner.compute(&mut step, || now.get()).unwrap();
        self.runner.sample(step, &mut report, || now.get()).unwrap();
        self.runner.catch_up().unwrap();
        let mirrored = self.runner.batcher.slots().prefixes().map(|prefix| &prefix.tokens);
        assert!(mirrored.eq(&self.runner.engine.slots), "the slots do not mirror the engine");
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
                Event::Recalled(_) => {}
                Event::NotNumbers => self.replies.get_mut(&id).unwrap().has_no_numbers = true,
                Event::NotMoved(_) => self.replies.get_mut(&id).unwrap().moved = Some(false),
                Event::Part(_) => panic!("{event:?} of a job with no markup"),
                Event::Failed(cause) => self.replies.get_mut(&id).unwrap().failure = cause,
                Event::Output(output) => self.replies.get_mut(&id).unwrap().outputs.push(output),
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
        assert!(self.runner.batcher.slots().is_idle(), "a slot leaked");
    }

    fn answer(&mut self, id: u64, job: GenerateJob) -> Completion {
        self.add(id, job);
        self.finish();
        self.replies[&id].completion.unwrap()
    }

    /// The prompt of a conversation's next turn.
    fn follow_up(&self, id: u64, prompt: &[Token]) -> Vec<Token> {
        [prompt, &tokens_of(&self.replies[&id].text), &[9, 9]].concat()
    }
}

fn job(prompt: &[Token], max_tokens: usize) -> GenerateJob {
    let sampling = Sampling { seed: Some(3), ..Sampling::default() };
    GenerateJob { sampling, ignore_eos: true, ..GenerateJob::new(prompt.to_vec(), max_tokens) }
}

/// Ends the prompt with an image of two tiles, and a token after it.
fn with_image(mut job: GenerateJob, image: u8) -> GenerateJob {
    let signal = Signal { size: Some((1, 1)), data: vec![image; 3].into(), is_encoded: false };
    for piece in 0..2 {
        let start = job.prompt.len();
        job.prompt.extend(FakeDecoder::stand_ins(&signal, 5));
        job.media.spans.push(Span { tokens: start..start + 5, signal: 0, piece });
    }
    job.prompt.push(0);
    job.media.signals.push(signal);
    job
}

fn drafted(job: GenerateJob, has_model: bool) -> GenerateJob {
    let sources = SpecType { auto: true, ngrams: Vec::new(), model: has_model.then_some(DraftKind::Simple) };
    let speculation =
        Speculation { sources, draft_tokens: 15, draft_min: 0, draft_p_min: 0.0, prediction: Vec::new() };
    GenerateJob { speculation: Some(speculation), ..job }
}

/// Has its tokens chosen on another thread.
fn constrained(mut job: GenerateJob) -> GenerateJob {
    job.format.constraint = Some(Constraint::new(Vec::new(), Rule::Free));
    job
}

fn greedy(job: GenerateJob) -> GenerateJob {
    GenerateJob { sampling: Sampling { temperature: 0.0, ..Sampling::default() }, ..job }
}

fn tokens_of(text: &str) -> Vec<Token> {
    text.bytes().map(|letter| Token::from(letter - b'a')).collect()
}

fn alone(job: GenerateJob) -> String {
    reply_alone(job).text
}

fn reply_alone(job: GenerateJob) -> Reply {
    let mut simulation = Simulation::new(ROOMY);
    simulation.answer(0, GenerateJob { speculation: None, ..job });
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
        acceptance: Default::default(),
        prefill: 3 * STEP + 67 * TOKEN,
        encoding: Default::default(),
        decode: 4 * STEP,
    };
    assert_eq!(completion, expected);
}

#[test]
fn a_benchmarks_clock_starts_at_its_depth() {
    let deep = GenerateJob { purpose: Purpose::Bench { depth: 50 }, ..job(&[1; 70], 5) };
    let completion = Simulation::new(ROOMY).answer(0, deep);
    assert_eq!((completion.prefilled_tokens(), completion.prefill), (20, STEP + 19 * TOKEN));
}

#[test]
fn a_benchmarks_streams_decode_together_once_every_prompt_is_done() {
    let mut simulation = Simulation::new(ROOMY);
    for id in 0..2 {
        simulation.add(id, GenerateJob { purpose: Purpose::Bench { depth: 0 }, ..job(&[1; 90], 5) });
    }
    simulation.finish();
    let [one, other] = [0, 1].map(|id| simulation.replies[&id].completion.unwrap());
    assert_eq!(one.prefill + one.decode, other.prefill + other.decode);
    assert_eq!(one.decode.min(other.decode), 4 * (STEP + TOKEN));
}

#[test]
fn a_reply_ends_at_the_end_token_unless_that_is_ignored() {
    let ended = Simulation::new(ROOMY).answer(0, GenerateJob { ignore_eos: false, ..job(&[1], 1000) });
    assert_eq!(ended.reason, FinishReason::EndOfText);
    assert_eq!(alone(job(&[1], 1000)).len(), 1000);
}

#[test]
fn a_stream_keeps_flowing_while_a_long_prompt_is_prefilled_which_alone_takes_whole_batches() {
    let mut simulation = Simulation::new(Limits { batch: 256, ..ROOMY });
    assert_eq!(simulation.answer(0, job(&[3; 512], 1)).prefill, 2 * STEP + 510 * TOKEN);
    simulation.add(1, job(&[1], 50));
    simulation.step();
    simulation.add(2, job(&[2; 500], 1));
    for tokens in 2..12 {
        let began = simulation.runner.engine.now.get();
        simulation.step();
        assert!(simulation.runner.engine.now.get() - began <= 12 * STEP);
        assert_eq!(simulation.replies[&1].text.len(), tokens);
    }
    assert!(simulation.replies[&2].completion.is_some());
}

#[test]
fn short_prompts_pass_a_long_one_and_do_not_starve_it() {
    let mut simulation = Simulation::new(ROOMY);
    simulation.add(0, job(&[0; 800], 1));
    for id in 1..=90 {
        simulation.add(id, GenerateJob { purpose: Purpose::Probe, ..job(&[1; 24], 1) });
        simulation.step();
        assert!(simulation.replies[&id].completion.is_some());
    }
    assert_eq!(simulation.evaluated, 90 * (24 + 8));
}

#[test]
fn a_cancelled_job_frees_its_slot_for_the_next_step() {
    let mut simulation = Simulation::new(Limits { slots: 1, ..ROOMY });
    simulation.add(0, job(&[1], 50));
    simulation.add(1, job(&[2], 50));
    simulation.step();
    simulation.runner.handle(Command::Cancel(JobId(0))).unwrap();
    simulation.step();
    assert_eq!((simulation.replies[&0].text.len(), simulation.replies[&1].text.len()), (1, 1));
}

#[test]
fn jobs_that_outgrow_the_cache_together_are_preempted_and_resume_unchanged() {
    let mut simulation = Simulation::new(Limits { cells: 400, ..ROOMY });
    let jobs = [job(&[1; 10], 390), job(&[2; 10], 390)];
    for (id, job) in (0..).zip(jobs.clone()) {
        simulation.add(id, job);
    }
    for _ in 0..390 {
        simulation.step();
    }
    assert_eq!((simulation.replies[&0].text.len(), simulation.replies[&1].text.len()), (390, 191));
    simulation.finish();
    assert_eq!([0, 1].map(|id| simulation.replies[&id].text.clone()), jobs.map(alone));
}

#[test]
fn a_prompt_that_is_read_gives_a_row_for_every_token_though_it_is_cached() {
    let mut simulation = Simulation::new(ROOMY);
    let prompt = Vec::from_iter(0..20);
    simulation.answer(0, job(&prompt, 1));
    simulation.answer(
        1,
        GenerateJob { outputs: OutputRequest::Logits { top: 0, of_prompt: true }, ..job(&prompt, 1) },
    );
    let row = |end| Output::Logits {
        tokens: Vec::new(),
        logits: FakeDecoder::logits_after(&prompt[..=end]).into(),
    };
    assert_eq!(simulation.replies[&1].outputs, Vec::from_iter((0..20).map(row)));
}

/// Has an engine of its own save the job's prompt.
fn prefilled(job: &GenerateJob) -> (Handover, tempfile::TempPath) {
    let mut simulation = Simulation::new(ROOMY);
    let file = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    let handover = Handover::new(file.to_path_buf());
    simulation.add_stage(0, job.clone(), Stage::Prefill(handover.clone()));
    simulation.finish();
    assert_eq!((simulation.replies[&0].moved, &*simulation.replies[&0].text), (Some(true), ""));
    (handover, file)
}

#[test]
fn a_restored_job_evaluates_one_token_of_its_prompt() {
    let mut simulation = Simulation::new(ROOMY);
    let job = job(&[1; 300], 1);
    let (handover, file) = prefilled(&job);
    assert!(!std::fs::read(&file).unwrap().windows(8).any(|bytes| bytes == [1; 8]));
    simulation.add_stage(0, job, Stage::Decode(handover));
    simulation.step();
    assert_eq!(simulation.replies[&0].completion.unwrap().prefilled_tokens(), 1);
}

#[test]
fn a_move_that_fails_costs_that_job_alone() {
    let gone = tempfile::NamedTempFile::new().unwrap().path().to_owned();
    for stage in [Stage::Prefill, Stage::Decode].map(|stage| stage(Handover::new(gone.clone()))) {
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

fn any_job(cells: usize) -> impl Strategy<Value = GenerateJob> {
    // Few tokens and long runs, so that prompts often share a prefix.
    let prompt = prop::collection::vec((0..2, 1..cells / 8), 1..4)
        .prop_map(|runs| runs.into_iter().flat_map(|(token, count)| vec![token; count]).collect::<Vec<_>>());
    let outputs = prop::sample::select(vec![
        OutputRequest::Text,
        OutputRequest::Logprobs { top: 1, of_prompt: false },
        OutputRequest::Logprobs { top: 0, of_prompt: true },
    ]);
    let flags = (any::<[bool; 6]>(), prop::bool::weighted(0.2), prop::option::weighted(0.3, 0..2_u8));
    (prompt, 1..cells, outputs, flags).prop_map(
        move |(
            prompt,
            limit,
            outputs,
            ([ignore_eos, is_salted, is_greedy, is_drafted, has_model, is_constrained], probe, image),
        )| {
            let purpose = if probe { Purpose::Probe } else { Purpose::Answer };
            let job = image.filter(|_| !outputs.reads_prompt()).into_iter().fold(job(&prompt, 0), with_image);
            let job = if is_greedy { greedy(job) } else { job };
            let job = if is_drafted { drafted(job, has_model) } else { job };
            let job = if is_constrained { constrained(job) } else { job };
            GenerateJob {
                max_tokens: limit.min(cells - job.prompt.len()),
                ignore_eos,
                scope: Scope::default().within(&[is_salted.into()]),
                purpose,
                outputs,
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
        reuse in prop::sample::select(&[Reuse::AnyPrefix, Reuse::Whole][..]),
        is_recurrent: bool,
        encodes_from_start: bool,
        budget in 0..1200_u64,
        arrivals in prop::collection::vec((any_job(500), 0..60, prop::option::weighted(0.2, 0..12_u64)), 1..12),
    ) {
        let is_recurrent = is_recurrent && reuse == Reuse::Whole;
        let limits = Limits { cells: 500, slots, batch, spare_outputs: batch % 7, reuse, is_recurrent, encodes_from_start, ..ROOMY };
        let dir = tempfile::tempdir()?;
        let mut simulation = Simulation::with_archive(limits, budget, Some(dir.path()));
        let mut cancelled = Vec::new();
        let mut files = Vec::new();
        for (id, (job, steps, cancel)) in (0..).zip(arrivals.clone()) {
            if steps % 3 == 0 && Job::from(job.clone()).can_be_split() {
                files.push(prefilled(&job));
                simulation.add_stage(id, job, Stage::Decode(files[files.len() - 1].0.clone()));
            } else {
                simulation.add(id, job);
            }
            for _ in 0..steps { simulation.step(); }
            if let Some(target) = cancel.filter(|&target| target <= id) {
                simulation.runner.handle(Command::Cancel(JobId(target))).unwrap();
                cancelled.push(target);
            }
            prop_assert!(simulation.runner.archive.resident() as u64 <= budget * BYTES_PER_TOKEN);
        }
        simulation.finish();
        for (id, (job, ..)) in (0..).zip(arrivals) {
            let reply = simulation.replies.remove(&id).unwrap_or_default();
            if cancelled.contains(&id) {
                prop_assert!(alone(job).starts_with(&reply.text));
            } else {
                prop_assert!(reply.completion.is_some());
                let expected = reply_alone(job);
                prop_assert_eq!((reply.text, reply.outputs), (expected.text, expected.outputs));
            }
        }
    }
}
