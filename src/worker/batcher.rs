//! Continuous batching, as a pure state machine: admit, plan a step, apply its tokens.
//!
//! Jobs start in order of arrival. When the running ones outgrow the cache, the newest goes back to
//! the head of the line and resumes later, so the oldest always advances and none fails for room.

use std::{collections::VecDeque, path::PathBuf};

use super::slots::Slots;
use crate::{
    engine::{CacheEdit, Chunk, Limits, Slot},
    protocol::{Job, JobId, Purpose, Span, Stage, Token},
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
    spans: Vec<Span>,
    /// The first token whose logits are still wanted. For most jobs it is the prompt's last.
    unread: usize,
    has_twins: bool,
    uses_cache: bool,
    started: bool,
    /// A decode stage is whole from its admission on: if preempted, it computes its prompt again.
    stage: Stage,
}

impl Sequence {
    fn reservation(&self) -> usize {
        self.final_length.min(self.tokens.len() + HEADROOM)
    }

    /// The tokens to look for in the cache, which gives no logits.
    fn reusable(&self) -> &[Token] {
        if self.unread + 1 < self.prompt_length { &self.tokens[..=self.unread] } else { &self.tokens }
    }

    /// Twins part before the prompt's last token. Even a cache that cannot be cut can be shared there.
    fn fork(&self) -> Option<usize> {
        self.has_twins.then(|| self.prompt_length - 1)
    }
}

/// A slot's sequence, on its way to or from a file.
#[derive(Debug)]
pub(super) struct Move {
    pub job: JobId,
    pub slot: Slot,
    pub path: PathBuf,
}

/// What a row of logits is for.
#[derive(Debug, Clone, Copy)]
pub(super) enum Output {
    /// It follows the prompt's token at this index, which is not the last.
    Read(JobId, usize),
    /// Before the next step, the job is pushed or removed.
    Sample(JobId),
}

/// The engine makes the edits, restores, encodes, evaluates the chunks, and saves.
#[derive(Debug, Default)]
pub(super) struct Step {
    /// Jobs that run for the first time, each with its count of cached tokens.
    pub started: Vec<(JobId, usize)>,
    pub edits: Vec<CacheEdit>,
    pub restore: Option<Move>,
    pub span: Option<(JobId, Slot, Span)>,
    pub chunks: Vec<Chunk>,
    pub outputs: Vec<Output>,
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
            spans: job.media.spans.clone(),
            unread: if job.wants.reads_prompt() { 0 } else { prompt_length - 1 },
            has_twins: job.has_twins && self.limits.slots > 1,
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
        step.outputs.retain(|&output| !matches!(output, Output::Sample(job) if job == restore.job));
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
            && !self.awaits_twin(next)
            && let Some(slot) = self.slots.claim(next.reusable(), next.prompt_length, next.uses_cache)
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

    /// Whether a running job is on its way to where this one can share its cells.
    fn awaits_twin(&self, next: &Sequence) -> bool {
        let is_on_its_way = |(slot, running): &(Slot, Sequence)| {
            running.fork().is_some_and(|fork| self.slots.length(*slot) < fork)
                && running.tokens[..running.prompt_length] == next.tokens
        };
        next.has_twins && self.running.iter().any(is_on_its_way)
    }

    /// Every running stream gets its token. Prompts share the rest of the batch, the oldest first.
    fn fill(&mut self, step: &mut Step) {
        let is_decoding =
            |slots: &Slots, slot, sequence: &Sequence| sequence.tokens.len() - slots.length(slot) == 1;
        let decoding =
            self.running.iter().filter(|(slot, sequence)| is_decoding(&self.slots, *slot, sequence));
        let mut budget = self.limits.batch - decoding.count();
        let mut spare_outputs = self.limits.slots + self.limits.spare_outputs - self.running.len();
        let mut encoder_is_free = true;
        for &mut (slot, ref mut sequence) in &mut self.running {
            let position = self.slots.length(slot);
            // The encoder is the oldest job's until its last span, so that no image is cut up twice.
            let span = sequence.spans.iter().find(|span| span.tokens.start >= position);
            let has_encoder = span.is_some() && std::mem::take(&mut encoder_is_free);
            if let Some(span) = span.filter(|span| has_encoder && span.tokens.start == position) {
                self.slots.append(slot, &sequence.tokens[span.tokens.clone()]);
                step.span = Some((sequence.id, slot, span.clone()));
                continue;
            }
            let is_read = sequence.unread + 1 < sequence.prompt_length;
            let stops = [
                span.map(|span| span.tokens.start),
                sequence.fork().filter(|&fork| position < fork),
                is_read.then_some(sequence.unread + 1 + spare_outputs),
                (!is_decoding(&self.slots, slot, sequence)).then_some(position + budget),
            ];
            let end = stops.into_iter().flatten().fold(sequence.tokens.len(), usize::min);
            if end == position {
                continue;
            }
            if !is_decoding(&self.slots, slot, sequence) {
                budget -= end - position;
            }
            let read = sequence.unread..end.min(sequence.prompt_length - 1);
            let mut outputs = Vec::from_iter(read.map(|index| Output::Read(sequence.id, index)));
            sequence.unread += outputs.len();
            match &sequence.stage {
                _ if end < sequence.tokens.len() => {}
                Stage::Prefill(path) => step.saves.push(Move { job: sequence.id, slot, path: path.clone() }),
                Stage::Whole | Stage::Decode(_) => outputs.push(Output::Sample(sequence.id)),
            }
            spare_outputs -= outputs.len().saturating_sub(1);
            let tokens = sequence.tokens[position..end].to_vec();
            self.slots.append(slot, &tokens);
            step.chunks.push(Chunk { slot, position, tokens, outputs: outputs.len() });
            step.outputs.extend(outputs);
        }
    }

    fn running_sum(&self, cells: impl Fn(&Sequence) -> usize) -> usize {
        self.running.iter().map(|(_, sequence)| cells(sequence)).sum()
    }

    pub(super) fn slots(&self) -> &Slots {
        &self.slots
    }
}
