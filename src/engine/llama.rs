//! The engine over llama.cpp.

use llama_cpp_2::token::LlamaToken;

use super::{CacheEdit, Chunk, Engine, EngineError, Limits, fit};
use crate::{
    llama::{Context, ContextSize, Model, Row, ThreadPool},
    protocol::{EngineSpec, ModelInfo, Sizing, Token},
};

/// One step is one of llama.cpp's micro-batches, so a cancellation waits for no more than that.
/// On a CPU, llama.cpp's default of 512 is no faster, and has attention scan more masked cells.
const BATCH: usize = 256;

/// What a worker takes besides llama.cpp's buffers: code, vocabulary, graphs and logits.
const WORKER_OVERHEAD: u64 = 96 << 20;

/// Works out how large an engine for this model will be, without allocating any of it.
pub(crate) fn inspect(model: &Model, sizing: Sizing) -> Result<ModelInfo, EngineError> {
    if !model.generates_text() {
        return Err(EngineError::NotGenerative);
    }
    let trained_context = model.n_ctx_train() as usize;
    let (context, memory) = fit::context(trained_context, sizing, |cells| {
        let context = Context::new(model, ContextSize { cells, sequences: sizing.slots, batch: BATCH })?;
        Ok::<_, EngineError>(context.bytes()? + WORKER_OVERHEAD)
    })?;
    let vocabulary = model.vocab();
    Ok(ModelInfo {
        context,
        trained_context,
        memory,
        vocabulary_size: vocabulary.n_tokens(),
        bos: vocabulary.should_add_bos().then(|| vocabulary.bos().0),
        has_template: model.chat_template(None).is_ok(),
        runtime_version: crate::llama::version(),
    })
}

pub(crate) struct LlamaEngine<'model> {
    model: &'model Model,
    context: Context<'model>,
    limits: Limits,
    end_tokens: Vec<Token>,
}

impl<'model> LlamaEngine<'model> {
    pub(crate) fn new(model: &'model Model, spec: &EngineSpec) -> Result<Self, EngineError> {
        let size = ContextSize { cells: spec.context, sequences: spec.slots, batch: BATCH };
        let context = Context::new(model, size)?.with_thread_pool(ThreadPool::new(spec.threads, &spec.cpus)?);
        let limits =
            Limits { cells: spec.context, slots: spec.slots, batch: BATCH, can_rewind: model.can_rewind() };
        let vocabulary = model.vocab();
        let end_tokens =
            vocabulary.tokens().filter(|&token| vocabulary.is_eog(token)).map(|token| token.0).collect();
        Ok(Self { model, context, limits, end_tokens })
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
        self.model.vocab().token_to_piece(LlamaToken(token), false, None)
    }

    fn end_tokens(&self) -> &[Token] {
        &self.end_tokens
    }
}
