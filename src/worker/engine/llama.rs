//! The engine over llama.cpp.

use std::time::Duration;

use super::{
    CacheEdit, Chunk, DraftRequest, Engine, EngineError, Limits, Reuse, Slot, WORKER_OVERHEAD,
    drafting::Drafter, encoder::Encoder, fit, positions::Positions, vocabulary::Vocabulary,
};
use crate::{
    shared::{
        config::WorkerSettings,
        device::{CacheType, Lane},
        ipc::EngineSpec,
        job::{Attachment, LONGEST_DRAFT, Span, Token},
    },
    worker::llama::{Context, ContextShape, Mark, Model, Row, ThreadPool, hook},
};

/// A prompt whose every token is read goes about this many tokens a step. Each takes a row of logits.
const OUTPUTS: usize = LONGEST_DRAFT + 1;

pub(super) fn shape(cells: usize, sequences: usize, lane: &Lane, cache_type: CacheType) -> ContextShape {
    let (batch, flash_attention) = (lane.batch(), lane.flash_attention());
    ContextShape {
        cells,
        sequences,
        batch,
        outputs: sequences.max(OUTPUTS),
        pooling: None,
        flash_attention,
        cache_type,
    }
}

/// The context that the model gets, and the memory that it then takes on the CPU with its `projector`'s.
pub(super) fn size(
    model: &Model,
    projector: u64,
    settings: &WorkerSettings,
) -> Result<(usize, u64), EngineError> {
    fit::context(model.n_ctx_train() as usize, settings, |cells| {
        let context =
            Context::new(model, shape(cells, settings.parallel, &Lane::default(), settings.cache_type))?;
        Ok(context.bytes()? + projector + WORKER_OVERHEAD)
    })
}

pub(super) struct LlamaEngine<'model> {
    /// Before the context that it drafts for, so that it is dropped first.
    drafter: Option<Drafter<'model>>,
    context: Context<'model>,
    /// For each chunk of the last step that had a draft: its slot, and that slot before it.
    marks: Vec<(Slot, usize, Mark)>,
    encoder: Option<Encoder<'model>>,
    positions: Vec<Positions>,
    limits: Limits,
    vocabulary: Vocabulary<'model>,
}

impl<'model> LlamaEngine<'model> {
    pub(super) fn new(
        model: &'model Model,
        vocabulary: Vocabulary<'model>,
        draft_model: Option<&'model Model>,
        spec: &EngineSpec,
    ) -> Result<Self, EngineError> {
        let shape = shape(spec.context, spec.slots, &spec.lane, spec.settings.cache_type);
        let context =
            Context::new(model, shape)?.with_thread_pool(ThreadPool::new(spec.threads, &spec.cpus)?);
        let limits = Limits {
            cells: spec.context,
            slots: spec.slots,
            batch: shape.batch,
            spare_outputs: shape.outputs - spec.slots,
            reuse: if model.can_rewind() { Reuse::AnyPrefix } else { Reuse::Whole },
            is_recurrent: model.has_recurrence(),
        };
        let drafter = |draft| Drafter::new(&context, draft_model.unwrap_or(model), (draft, spec));
        let drafter = spec.draft_model.as_ref().map(drafter).transpose().map_err(EngineError::DraftModel)?;
        let encoder =
            spec.projection.as_ref().map(|projection| Encoder::new(model, projection, spec)).transpose()?;
        let positions = vec![Positions::default(); spec.slots];
        Ok(Self { drafter, context, marks: Vec::new(), encoder, positions, limits, vocabulary })
    }
}

impl Engine for LlamaEngine<'_> {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn edit(&mut self, edit: CacheEdit) -> Result<(), EngineError> {
        let (CacheEdit::Truncate { slot, length }
        | CacheEdit::Share { from: slot, length, .. }
        | CacheEdit::Undo { slot, length }) = edit;
        let (position, mut kept) = (self.positions[slot].after(length), 0);
        match edit {
            CacheEdit::Truncate { .. } => {
                self.context.truncate(slot, position)?;
                self.positions[slot] = self.positions[slot].cut(length);
            }
            CacheEdit::Share { to, .. } => {
                self.context.share(slot, to, position)?;
                self.positions[to] = self.positions[slot].cut(length);
            }
            CacheEdit::Undo { .. } => {
                let (_, start, mark) = self.marks.iter().find(|mark| mark.0 == slot).expect("it had a draft");
                self.context.undo(slot, position, mark)?;
                kept = length - start;
            }
        }
        self.drafter.iter_mut().for_each(|drafter| drafter.edit(edit, position, kept));
        Ok(())
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        self.marks.clear();
        for chunk in chunks.iter().filter(|chunk| chunk.has_draft) {
            self.marks.push((chunk.slot, chunk.position, self.context.mark(chunk.slot)?));
        }
        let rows = chunks.iter().flat_map(|chunk| {
            let first = self.positions[chunk.slot].after(chunk.position);
            chunk.tokens.iter().enumerate().map(move |(index, &token)| Row {
                token,
                sequence: chunk.slot,
                position: first + index,
                wants_logits: index + chunk.outputs >= chunk.tokens.len(),
            })
        });
        let rows = Vec::from_iter(rows);
        // A reply's token may come with a prompt, in a draft or alone, as caches and timing have it. If each
        // way rounded differently, the same request would get another reply now and then.
        let sampled = |chunk: &Chunk| if chunk.has_draft { chunk.tokens.len() } else { chunk.outputs.min(1) };
        hook::with_tail(chunks.iter().map(sampled).max().unwrap_or(0), || self.context.decode(&rows))?;
        if let Some(Drafter::Head(head, true)) = &mut self.drafter {
            head.follow(&rows);
        }
        Ok(())
    }

    fn draft(&mut self, requests: &[DraftRequest]) -> Vec<Option<Vec<Token>>> {
        let Some(drafter) = &mut self.drafter else { return vec![None; requests.len()] };
        let known = 0..self.vocabulary.size() as Token;
        let cut = |draft: Vec<Token>| draft.into_iter().take_while(|token| known.contains(token)).collect();
        drafter.draft(requests, &self.positions).into_iter().map(|draft| draft.map(cut)).collect()
    }

    fn set_drafting(&mut self, is_on: bool) {
        if let Some(Drafter::Head(_, follows)) = &mut self.drafter {
            *follows = is_on;
        }
    }

    fn perceive(
        &mut self,
        slot: Slot,
        span: &Span,
        attachment: &Attachment,
    ) -> Result<Duration, EngineError> {
        let encoder = self.encoder.as_mut().ok_or(EngineError::NoProjector)?;
        let position = self.positions[slot].after(span.tokens.start);
        let (next, time) = encoder.evaluate((attachment, span.piece), &mut self.context, slot, position)?;
        self.positions[slot].push(span.tokens.clone(), next);
        Ok(time)
    }

    fn logits(&mut self, output: usize) -> &mut [f32] {
        self.context.logits(output)
    }

    fn piece(&self, token: Token) -> Vec<u8> {
        self.vocabulary.piece(token)
    }

    fn spelling(&self, token: Token) -> Vec<u8> {
        self.vocabulary.spelling(token)
    }

    fn suppressed_tokens(&self) -> &[Token] {
        self.vocabulary.suppressed()
    }

    fn set_decode_threads(&mut self, threads: usize) {
        self.context.set_decode_threads(threads);
    }

    fn limit_batch(&mut self, tokens: usize) {
        self.limits.batch = tokens.clamp(self.limits.slots, self.limits.batch);
    }

    fn fallbacks(&mut self) -> Result<Vec<String>, EngineError> {
        Ok(self.context.fallbacks()?)
    }

    fn end_tokens(&self) -> &[Token] {
        self.vocabulary.end_tokens()
    }

    fn saved_size(&mut self, slot: Slot) -> usize {
        self.context.saved_size(slot) + self.positions[slot].trailer().len()
    }

    fn save(&mut self, slot: Slot) -> Result<Vec<u8>, EngineError> {
        let (mut saved, trailer) = (self.context.save(slot)?, self.positions[slot].trailer());
        saved.reserve_exact(trailer.len());
        saved.extend(trailer);
        Ok(saved)
    }

    fn restore(&mut self, slot: Slot, saved: &[u8]) -> Result<(), EngineError> {
        let state;
        (state, self.positions[slot]) = Positions::detach(saved).ok_or(EngineError::NotASequence)?;
        Ok(self.context.restore(slot, state)?)
    }
}
