//! The engine over llama.cpp.

use super::{
    CacheEdit, Chunk, Engine, EngineError, Limits, Reuse, Slot, WORKER_OVERHEAD, fit, vocabulary::Vocabulary,
};
use crate::{
    llama::{Context, ContextShape, Model, Row, ThreadPool},
    protocol::{EngineSpec, Lane, Sizing, Token},
};

fn shape(cells: usize, sequences: usize, lane: &Lane) -> ContextShape {
    ContextShape { cells, sequences, batch: lane.batch(), flash_attention: lane.flash_attention() }
}

/// The context that the model gets, and the memory that it then takes on the CPU.
pub(super) fn size(model: &Model, sizing: Sizing) -> Result<(usize, u64), EngineError> {
    if !model.generates_text() {
        return Err(EngineError::NotGenerative);
    }
    fit::context(model.n_ctx_train() as usize, sizing, |cells| {
        let context = Context::new(model, shape(cells, sizing.slots, &Lane::default()))?;
        Ok(context.bytes()? + WORKER_OVERHEAD)
    })
}

pub(super) struct LlamaEngine<'model> {
    model: &'model Model,
    context: Context<'model>,
    limits: Limits,
    vocabulary: Vocabulary<'model>,
}

impl<'model> LlamaEngine<'model> {
    pub(super) fn new(model: &'model Model, spec: &EngineSpec) -> Result<Self, EngineError> {
        let shape = shape(spec.context, spec.slots, &spec.lane);
        let context =
            Context::new(model, shape)?.with_thread_pool(ThreadPool::new(spec.threads, &spec.cpus)?);
        let reuse = if model.can_rewind() { Reuse::AnyPrefix } else { Reuse::Whole };
        let limits = Limits { cells: spec.context, slots: spec.slots, batch: shape.batch, reuse };
        Ok(Self { model, context, limits, vocabulary: Vocabulary::new(model) })
    }

    pub(super) fn fallbacks(&mut self) -> Result<Vec<String>, EngineError> {
        Ok(self.context.fallbacks()?)
    }
}

impl Engine for LlamaEngine<'_> {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn edit(&mut self, edit: CacheEdit) -> Result<(), EngineError> {
        match edit {
            CacheEdit::Truncate { slot, length } => self.context.truncate(slot, length)?,
            CacheEdit::Share { from, to, length } => self.context.share(from, to, length),
        }
        Ok(())
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        let rows = chunks.iter().flat_map(|chunk| {
            chunk.tokens.iter().enumerate().map(|(index, &token)| Row {
                token,
                sequence: chunk.slot,
                position: chunk.position + index,
                wants_logits: chunk.wants_logits && index + 1 == chunk.tokens.len(),
            })
        });
        Ok(self.context.decode(&rows.collect::<Vec<_>>())?)
    }

    fn logits(&mut self, output: usize) -> &mut [f32] {
        let logits = self.context.logits(output);
        for token in self.model.vocab().suppress_tokens() {
            if let Some(logit) = logits.get_mut(token.0 as usize) {
                *logit = f32::NEG_INFINITY;
            }
        }
        logits
    }

    fn piece(&self, token: Token) -> Vec<u8> {
        self.vocabulary.piece(token)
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
