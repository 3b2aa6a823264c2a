//! Continuous batching, as a pure state machine: admit, plan a step, apply its tokens.
//!
//! Jobs start in order of arrival, but for those that wait to share another's prompt. When the
//! running ones outgrow the cache, the newest goes back to the head of the line and resumes later,
//! so the oldest always advances and none fails for room.

mod admission;
mod sequence;
mod shares;
mod step;
mod turn;

use std::collections::VecDeque;

pub(super) use self::step::{RowUse, Step, Stream, Transfer};
use self::{sequence::Sequence, shares::Demand, turn::Turn};
use super::cache::{Archive, Edit, Slots};
use crate::{
    shared::job::{GenerateJob, JobId, Stage, Token},
    worker::engine::{Chunk, Encoded, Limits, Reuse, Slot},
};

#[derive(Debug)]
pub(super) struct Batcher {
    limits: Limits,
    end_tokens: Vec<Token>,
    slots: Slots,
    waiting: VecDeque<Sequence>,
    /// The oldest job is first.
    running: Vec<(Slot, Sequence)>,
    encoding: Option<Encoding>,
    turn: Turn,
}

/// The span that has the encoder, until all of it is in its slot.
#[derive(Debug, Clone, Copy)]
struct Encoding {
    job: JobId,
    encoded: Option<Encoded>,
}

impl Batcher {
    pub(super) fn new(limits: Limits, end_tokens: Vec<Token>) -> Self {
        Self {
            limits,
            end_tokens,
            slots: Slots::new(limits),
            waiting: VecDeque::new(),
            running: Vec::new(),
            encoding: None,
            turn: Turn::default(),
        }
    }

    pub(super) fn add(&mut self, id: JobId, job: &GenerateJob, stage: Stage) {
        self.waiting.push_back(Sequence::new(id, job, stage));
    }

    /// Continues a job with the token that was sampled for it. It may have been preempted since its logits came.
    pub(super) fn push(&mut self, id: JobId, token: Token) {
        let running = self.running.iter_mut().map(|(_, sequence)| sequence);
        if let Some(sequence) = running.chain(&mut self.waiting).find(|sequence| sequence.id == id) {
            sequence.tokens.push(token);
            sequence.is_streaming = true;
            sequence.is_choosing = false;
        }
    }

    /// Leaves a job out of the steps until its token is [pushed](Self::push).
    pub(super) fn await_token(&mut self, id: JobId) {
        if let Some(sequence) = self.running_mut(id) {
            sequence.is_choosing = true;
        }
    }

    /// The job that has the encoder, and whether its span is still being encoded.
    pub(super) fn encoding(&self) -> Option<(JobId, bool)> {
        self.encoding.map(|encoding| (encoding.job, encoding.encoded.is_none()))
    }

    pub(super) fn handle_encoded(&mut self, encoded: Encoded) {
        self.encoding = self.encoding.map(|encoding| Encoding { encoded: Some(encoded), ..encoding });
    }

    /// Ends a job, finished or cancelled. What was computed for it stays cached if it `is_sound`.
    pub(super) fn remove(&mut self, id: JobId, is_sound: bool) {
        self.waiting.retain(|sequence| sequence.id != id);
        if let Some(index) = self.running.iter().position(|(_, sequence)| sequence.id == id) {
            let (slot, sequence) = self.running.remove(index);
            if let Some(start) = sequence.draft_start {
                undo(&mut self.slots, slot, start..sequence.tokens.len(), self.limits);
            }
            self.release(slot, &sequence, is_sound);
        }
    }

    /// Takes a job's slot from it, and the encoder. A span stays in a slot whole or not at all.
    fn release(&mut self, slot: Slot, sequence: &Sequence, is_sound: bool) {
        self.encoding.take_if(|encoding| encoding.job == sequence.id);
        let length = self.slots.length(slot);
        if let Some(span) = sequence.next_span(length).filter(|span| span.tokens.start < length) {
            let can_cut = self.limits.reuse == Reuse::AnyPrefix;
            self.slots.truncate(slot, if can_cut { span.tokens.start } else { 0 });
        }
        self.slots.release(slot, is_sound && sequence.uses_cache());
    }

    /// Ends a job whose sequence could not be restored, and takes it out of the step.
    pub(super) fn abandon(&mut self, restore: &Transfer, step: &mut Step) {
        self.running.retain(|(slot, _)| *slot != restore.slot);
        self.slots.release(restore.slot, false);
        step.chunks.retain(|chunk| chunk.slot != restore.slot);
        step.rows.retain(|&output| !matches!(output, RowUse::Sample(job) if job == restore.job));
    }

    /// Has a job whose sequence could not be recalled begin from nothing.
    pub(super) fn miss(&mut self, slot: Slot) {
        self.slots.truncate(slot, 0);
    }

    /// The jobs that can take a draft for the next step, and the tokens that fit it in all. There are
    /// none while a prompt is prefilled: its tokens are certain to be of use.
    pub(super) fn streams(&self) -> (Vec<Stream<'_>>, usize) {
        let Limits { cells, slots, batch, spare_outputs, .. } = self.limits;
        let is_ready = |(slot, sequence): &(Slot, Sequence)| {
            sequence.is_streaming && sequence.tokens.len() == self.slots.length(*slot) + 1
        };
        let active = self.running.iter().filter(|(_, sequence)| !self.sits_out(sequence));
        if !active.clone().all(is_ready) {
            return (Vec::new(), 0);
        }
        let streams = active.map(|(slot, sequence)| Stream {
            job: sequence.id,
            slot: *slot,
            tokens: &sequence.tokens,
            room: sequence.final_length - sequence.tokens.len() - 1,
        });
        let room = cells.saturating_sub(self.slots.busy_cells(None)).min(batch).min(slots + spare_outputs);
        (streams.collect(), room.saturating_sub(self.running.len()))
    }

    /// Gives one of the [streams](Self::streams) a draft for the next step.
    pub(super) fn set_draft(&mut self, id: JobId, draft: Vec<Token>) {
        if let Some(sequence) = self.running_mut(id) {
            sequence.draft = draft;
        }
    }

    /// Plans the next step. `step_budget` is the most tokens in a step that keeps streams flowing.
    pub(super) fn plan(&mut self, archive: &Archive, step_budget: usize) -> Step {
        let mut step = Step::default();
        for (slot, sequence) in &mut self.running {
            if sequence.stops.remove(&self.slots.length(*slot)) && self.limits.reuse == Reuse::Whole {
                self.slots.checkpoint(*slot);
            }
        }
        self.preempt();
        let before = self.running.len();
        self.admit(&mut step, archive);
        let is_another_turn = self.turn.advance(self.running.iter().map(|(_, sequence)| &sequence.adapters));
        step.adapters = self.turn.adapters.clone();
        // Drafts were measured against the room that there was without the newcomers.
        if self.running.len() > before || is_another_turn {
            for (_, sequence) in &mut self.running {
                sequence.draft.clear();
            }
        }
        self.fill(&mut step, step_budget);
        self.slots.make_room(step.recall.as_ref().map_or(0, |(.., recall)| recall.cells() - recall.length));
        step.edits = self.slots.take_edits();
        step
    }

    /// Ends a step whose outputs have been sampled. Gives the edits that must follow it at once.
    pub(super) fn settle(&mut self) -> Vec<Edit> {
        for (slot, sequence) in &mut self.running {
            if let Some(start) = sequence.draft_start.take() {
                // A token that was pushed has yet to be evaluated.
                let evaluated = sequence.tokens.len() - usize::from(!sequence.is_choosing);
                undo(&mut self.slots, *slot, start..evaluated, self.limits);
            }
        }
        self.slots.take_edits()
    }

    /// Sends the newest jobs back to wait, until the rest fit the cells.
    fn preempt(&mut self) {
        while self.slots.busy_cells(None) + self.growth(|sequence| sequence.tokens.len()) > self.limits.cells
            && let Some((slot, sequence)) = self.running.pop()
        {
            self.release(slot, &sequence, true);
            self.waiting.push_front(sequence);
        }
    }

    /// Gives each running job its share of the step, as a chunk.
    fn fill(&mut self, step: &mut Step, step_budget: usize) {
        let demands = self.demands(step);
        // A stream that waits for its turn is kept waiting by long steps too.
        let is_awaited =
            self.running.iter().any(|(_, own)| own.is_streaming && own.adapters != step.adapters);
        let batch = if is_awaited {
            step_budget.clamp(self.limits.slots, self.limits.batch)
        } else {
            self.limits.batch
        };
        let mut after_span = None;
        for ((slot, sequence), grant) in
            self.running.iter_mut().zip(shares::divide(&demands, batch, step_budget))
        {
            let slot = *slot;
            let position = self.slots.length(slot);
            let draft = std::mem::take(&mut sequence.draft);
            if grant == 0 {
                continue;
            }
            if let Some(span) = sequence.next_span(position).filter(|span| span.tokens.start <= position) {
                let is_divisible =
                    self.encoding.and_then(|own| own.encoded).is_some_and(|own| own.is_divisible);
                let part = position..if is_divisible { position + grant } else { span.tokens.end };
                self.encoding.take_if(|_| part.end == span.tokens.end);
                self.slots.append(slot, &sequence.tokens[part.clone()]);
                after_span =
                    (part.end == sequence.tokens.len()).then_some(RowUse::SampleAfterSpan(sequence.id));
                step.append = Some((sequence.id, slot, span.clone(), part));
                continue;
            }
            let end = (position + grant).min(sequence.tokens.len());
            let draft = &draft[..position + grant - end];
            step.at_depth.extend((end == sequence.purpose.depth()).then_some((sequence.id, end)));
            let read = sequence.next_wanted..end.min(sequence.prompt_length - 1);
            let mut outputs = Vec::from_iter(read.map(|index| RowUse::Prompt(sequence.id, index)));
            sequence.next_wanted += outputs.len();
            match &sequence.stage {
                _ if end < sequence.tokens.len() => {}
                Stage::Prefill(file) => {
                    step.saves.push(Transfer { job: sequence.id, slot, file: file.clone() })
                }
                Stage::Whole | Stage::Decode(_) => outputs.push(RowUse::Sample(sequence.id)),
            }
            outputs.extend(draft.iter().map(|&token| RowUse::Drafted(sequence.id, token)));
            let tokens = [&sequence.tokens[position..end], draft].concat();
            let has_draft = !draft.is_empty();
            sequence.draft_start = has_draft.then_some(position);
            self.slots.append(slot, &tokens);
            step.chunks.push(Chunk {
                slot,
                position,
                tokens,
                outputs: outputs.len(),
                has_draft,
                is_greedy: sequence.is_greedy,
            });
            step.rows.extend(outputs);
        }
        step.rows.extend(after_span);
    }

    /// The tokens that each running job could evaluate. A job that has come to a span has it encoded first.
    fn demands(&mut self, step: &mut Step) -> Vec<Demand> {
        let mut spare_outputs = self.limits.slots + self.limits.spare_outputs - self.running.len();
        let mut encoder_is_free = self.encoding.is_none();
        let mut demands = Vec::new();
        let bench_is_prefilling =
            self.running.iter().any(|(_, sequence)| sequence.purpose.is_bench() && !sequence.is_streaming);
        for &(slot, ref sequence) in &self.running {
            let position = self.slots.length(slot);
            let is_recalled = step.recall.as_ref().is_some_and(|recall| recall.1 == slot);
            // The encoder is the oldest job's until its last span, so that no image is cut up twice.
            let span = sequence.next_span(position);
            let is_next_to_encode = span.is_some() && !is_recalled && std::mem::take(&mut encoder_is_free);
            if let Some(span) = span.filter(|span| is_next_to_encode && span.tokens.start == position) {
                self.encoding = Some(Encoding { job: sequence.id, encoded: None });
                step.encode = Some((sequence.id, slot, span.clone()));
            }
            let is_encoded = self.encoding.is_some_and(|own| own.job == sequence.id && own.encoded.is_some());
            let stops = [
                span.map(|span| if is_encoded { span.tokens.end } else { span.tokens.start }),
                self.sits_out(sequence).then_some(position),
                sequence.stops.range(position + 1..).next().copied(),
                sequence.wants_prompt_logits().then_some(sequence.next_wanted + 1 + spare_outputs),
                is_recalled.then_some(position),
                Some(sequence.purpose.depth()).filter(|&depth| depth > position),
                (bench_is_prefilling && sequence.is_streaming).then_some(position),
            ];
            let end = stops.into_iter().flatten().fold(sequence.tokens.len(), usize::min);
            if sequence.wants_prompt_logits() {
                spare_outputs -= end.saturating_sub(sequence.next_wanted + 1);
            }
            let is_stream = sequence.is_streaming || sequence.tokens.len() == position + 1;
            demands.push(Demand { tokens: end - position + sequence.draft.len(), is_stream });
        }
        demands
    }

    /// Whether a running job has no share of a step for now.
    fn sits_out(&self, sequence: &Sequence) -> bool {
        sequence.is_choosing || sequence.adapters != self.turn.adapters
    }

    /// The cells that the running jobs lack, to have so many tokens each.
    fn growth(&self, length: impl Fn(&Sequence) -> usize) -> usize {
        self.running.iter().map(|(slot, sequence)| length(sequence) - self.slots.length(*slot)).sum()
    }

    fn running_mut(&mut self, id: JobId) -> Option<&mut Sequence> {
        self.running.iter_mut().map(|(_, sequence)| sequence).find(|sequence| sequence.id == id)
    }

    pub(super) fn slots(&self) -> &Slots {
        &self.slots
    }
}

/// Takes back what a slot holds beyond the `right` part of its chunk. A recurrent model loses that
/// part too, and evaluates it again with its next token.
fn undo(slots: &mut Slots, slot: Slot, right: std::ops::Range<usize>, limits: Limits) {
    if right.end < slots.length(slot) {
        slots.undo(slot, if limits.is_recurrent { right.start } else { right.end });
    }
}
