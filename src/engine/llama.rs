//! The engine over llama.cpp.

use super::{
    CacheEdit, Chunk, Engine, EngineError, Limits, Reuse, Slot, WORKER_OVERHEAD, encoder::Encoder, fit,
    positions::Positions, vocabulary::Vocabulary,
};
use crate::{
    llama::{Context, ContextShape, Model, Row, ThreadPool},
    protocol::{Attachment, CacheType, EngineSpec, Lane, Sizing, Span, Token},
};

/// A prompt whose every token is read goes about this many tokens a step. Each takes a row of logits.
const OUTPUTS: usize = 32;

fn shape(cells: usize, sequences: usize, lane: &Lane, cache_type: CacheType) -> ContextShape {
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
pub(super) fn size(model: &Model, projector: u64, sizing: Sizing) -> Result<(usize, u64), EngineError> {
    fit::context(model.n_ctx_train() as usize, sizing, |cells| {
        let context = Context::new(model, shape(cells, sizing.slots, &Lane::default(), sizing.cache_type))?;
        Ok(context.bytes()? + projector + WORKER_OVERHEAD)
    })
}

pub(super) struct LlamaEngine<'model> {
    context: Context<'model>,
    encoder: Option<Encoder<'model>>,
    positions: Vec<Positions>,
    limits: Limits,
    vocabulary: Vocabulary<'model>,
}

impl<'model> LlamaEngine<'model> {
    pub(super) fn new(model: &'model Model, spec: &EngineSpec) -> Result<Self, EngineError> {
        let shape = shape(spec.context, spec.slots, &spec.lane, spec.cache_type);
        let context =
            Context::new(model, shape)?.with_thread_pool(ThreadPool::new(spec.threads, &spec.cpus)?);
        let limits = Limits {
            cells: spec.context,
            slots: spec.slots,
            batch: shape.batch,
            spare_outputs: shape.outputs - spec.slots,
            reuse: if model.can_rewind() { Reuse::AnyPrefix } else { Reuse::Whole },
        };
        let encoder =
            spec.projection.as_ref().map(|projection| Encoder::new(model, projection, spec)).transpose()?;
        let positions = vec![Positions::default(); spec.slots];
        Ok(Self { context, encoder, positions, limits, vocabulary: Vocabulary::new(model) })
    }
}

impl Engine for LlamaEngine<'_> {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn edit(&mut self, edit: CacheEdit) -> Result<(), EngineError> {
        match edit {
            CacheEdit::Truncate { slot, length } => {
                self.context.truncate(slot, self.positions[slot].after(length))?;
                self.positions[slot] = self.positions[slot].cut(length);
            }
            CacheEdit::Share { from, to, length } => {
                self.context.share(from, to, self.positions[from].after(length))?;
                self.positions[to] = self.positions[from].cut(length);
            }
        }
        Ok(())
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        let rows = chunks.iter().flat_map(|chunk| {
            let first = self.positions[chunk.slot].after(chunk.position);
            chunk.tokens.iter().enumerate().map(move |(index, &token)| Row {
                token,
                sequence: chunk.slot,
                position: first + index,
                wants_logits: index + chunk.outputs >= chunk.tokens.len(),
            })
        });
        Ok(self.context.decode(&rows.collect::<Vec<_>>())?)
    }

    fn perceive(&mut self, slot: Slot, span: &Span, attachment: &Attachment) -> Result<(), EngineError> {
        let encoder = self.encoder.as_mut().ok_or(EngineError::NoProjector)?;
        let position = self.positions[slot].after(span.tokens.start);
        let next = encoder.evaluate((attachment, span.piece), &mut self.context, slot, position)?;
        self.positions[slot].push(span.tokens.clone(), next);
        Ok(())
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

    fn save(&mut self, slot: Slot) -> Result<Vec<u8>, EngineError> {
        Ok(self.context.save(slot)?)
    }

    fn restore(&mut self, slot: Slot, state: Vec<u8>) -> Result<(), EngineError> {
        Ok(self.context.restore(slot, state)?)
    }
}
