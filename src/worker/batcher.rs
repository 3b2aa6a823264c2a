//! Continuous batching, as a pure state machine: admit, plan a step, apply its tokens.
//!
//! Jobs start in order of arrival. When the running ones outgrow the cache, the newest goes back to
//! the head of the line and resumes later, so the oldest always advances and none fails for room.

use std::{collections::VecDeque, path::PathBuf};

use super::slots::Slots;
use crate::{
    engine::{CacheEdit, Chunk, Limits, Slot},
    protocol::{Job, JobId, Purpose, Stage, Token},
};

/// The output for which admission keeps room. Reserving a job's whole limit would run jobs with no
/// limit one at a time; reserving nothing would admit a job only to preempt it.
const HEADROOM: usize = 128;

#[derive(Debug)]
struct Sequence {
    id: JobId,
    /// The prompt, then the tokens generated.
    tokens: Vec<Token>,
    prompt_length: usize,
    final_length: usize,
    uses_cache: bool,
    started: bool,
    /// A decode stage is whole from its admission on: if preempted, it computes its prompt again.
    stage: Stage,
}

impl Sequence {
    fn reservation(&self) -> usize {
        self.final_length.min(self.tokens.len() + HEADROOM)
    }
}

/// A slot's sequence, on its way to or from a file.
#[derive(Debug)]
pub(super) struct Move {
    pub job: JobId,
    pub slot: Slot,
    pub path: PathBuf,
}

/// The engine makes the edits, restores, evaluates the chunks, and saves.
#[derive(Debug, Default)]
pub(super) struct Step {
    /// Jobs that run for the first time, each with its count of cached tokens.
    pub started: Vec<(JobId, usize)>,
    pub edits: Vec<CacheEdit>,
    pub restore: Option<Move>,
    pub chunks: Vec<Chunk>,
    /// The job of each chunk that wants logits. Before the next step, each is pushed or removed.
    pub sampled: Vec<JobId>,
    /// Prefill stages that are done. Before the next step, each is removed.
    pub saves: Vec<Move>,
}

#[derive(Debug)]
pub(super) struct Batcher {
    limits: Limits,
    slots: Slots,
    waiting: VecDeque<Sequence>,
    /// Oldest first.
    running: Vec<(Slot, Sequence)>,
}

impl Batcher {
    pub(super) fn new(limits: Limits) -> Self {
        Self { limits, slots: Slots::new(limits), waiting: VecDeque::new(), running: Vec::new() }
    }

    pub(super) fn add(&mut self, id: JobId, job: &Job, stage: Stage) {
        let (prompt_length, output) = match stage {
            Stage::Prefill(_) => (job.prompt.len() - 1, 0),
            _ => (job.prompt.len(), job.max_tokens),
        };
        self.waiting.push_back(Sequence {
            id,
            tokens: job.prompt[..prompt_length].to_vec(),
            prompt_length,
            final_length: prompt_length + output,
            uses_cache: job.purpose == Purpose::Answer,
            started: false,
            stage,
        });
    }

    /// Continues a job with the token that was sampled for it.
    pub(super) fn push(&mut self, id: JobId, token: Token) {
        if let Some((_, sequence)) = self.running.iter_mut().find(|(_, sequence)| sequence.id == id) {
            sequence.tokens.push(token);
        }
    }

    /// Ends a job, finished or cancelled. What was computed for it stays cached.
    pub(super) fn remove(&mut self, id: JobId) {
        self.waiting.retain(|sequence| sequence.id != id);
        for (slot, sequence) in self.running.extract_if(.., |(_, sequence)| sequence.id == id) {
            self.slots.release(slot, sequence.uses_cache);
        }
    }

    /// Ends a job whose sequence could not be restored, and takes it out of the step.
    pub(super) fn abandon(&mut self, restore: &Move, step: &mut Step) {
        self.running.retain(|(slot, _)| *slot != restore.slot);
        self.slots.release(restore.slot, false);
        step.chunks.retain(|chunk| chunk.slot != restore.slot);
        step.sampled.retain(|&job| job != restore.job);
    }

    pub(super) fn plan(&mut self) -> Step {
        let mut step = Step::default();
        self.preempt();
        self.admit(&mut step);
        self.fill(&mut step);
        self.slots.make_room();
        step.edits = self.slots.take_edits();
        step
    }

    fn preempt(&mut self) {
        while self.running_sum(|sequence| sequence.tokens.len()) > self.limits.cells
            && let Some((slot, sequence)) = self.running.pop()
        {
            self.slots.release(slot, sequence.uses_cache);
            self.waiting.push_front(sequence);
        }
    }

    fn admit(&mut self, step: &mut Step) {
        // A restore may fail, so no later job may share its cells before it has succeeded.
        while step.restore.is_none()
            && let Some(next) = self.waiting.front()
            && self.running_sum(Sequence::reservation) + next.reservation() <= self.limits.cells
            && let Some(slot) = self.slots.claim(&next.tokens, next.prompt_length, next.uses_cache)
            && let Some(mut sequence) = self.waiting.pop_front()
        {
            if let Stage::Decode(path) = sequence.stage {
                self.slots.replace(slot, &sequence.tokens[..sequence.prompt_length - 1]);
                step.restore = Some(Move { job: sequence.id, slot, path });
                sequence.stage = Stage::Whole;
            }
            if !std::mem::replace(&mut sequence.started, true) {
                step.started.push((sequence.id, self.slots.length(slot)));
            }
            self.running.push((slot, sequence));
        }
    }

    /// Every running stream gets its token. Prompts share the rest of the batch, the oldest first.
    fn fill(&mut self, step: &mut Step) {
        let pending = |slots: &Slots, slot, sequence: &Sequence| sequence.tokens.len() - slots.length(slot);
        let decoding =
            self.running.iter().filter(|(slot, sequence)| pending(&self.slots, *slot, sequence) == 1);
        let mut budget = self.limits.batch - decoding.count();
        for &(slot, ref sequence) in &self.running {
            let pending = pending(&self.slots, slot, sequence);
            let count = if pending == 1 { 1 } else { pending.min(budget) };
            if pending > 1 {
                budget -= count;
            }
            if count > 0 {
                let position = self.slots.length(slot);
                let tokens = sequence.tokens[position..position + count].to_vec();
                self.slots.append(slot, &tokens);
                let wants_logits = count == pending && sequence.stage == Stage::Whole;
                step.sampled.extend(wants_logits.then_some(sequence.id));
                step.chunks.push(Chunk { slot, position, tokens, wants_logits });
                if count == pending
                    && let Stage::Prefill(path) = &sequence.stage
                {
                    step.saves.push(Move { job: sequence.id, slot, path: path.clone() });
                }
            }
        }
    }

    fn running_sum(&self, cells: impl Fn(&Sequence) -> usize) -> usize {
        self.running.iter().map(|(_, sequence)| cells(sequence)).sum()
    }

    pub(super) fn slots(&self) -> &Slots {
        &self.slots
    }
}
