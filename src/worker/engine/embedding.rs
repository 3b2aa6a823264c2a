//! The engine for models that embed texts. It keeps no cache: each chunk is a whole text, and what
//! would be its logits is its vector.

use super::{CacheEdit, Chunk, Engine, EngineError, Limits, Reuse, Slot, WORKER_OVERHEAD, fit};
use crate::{
    shared::{
        config::WorkerSettings,
        device::{CacheType, Lane},
        ipc::EngineSpec,
        job::Token,
    },
    worker::llama::{Context, ContextShape, Model, Pooling, Row, ThreadPool},
};

/// The most texts in one step.
const TEXTS: usize = 32;

fn shape(context: usize, pooling: Pooling, lane: &Lane) -> ContextShape {
    let cells = context.max(lane.batch());
    let batch = if pooling.needs_whole_text { cells } else { lane.batch() };
    let flash_attention = lane.flash_attention();
    ContextShape {
        cells,
        sequences: TEXTS,
        batch,
        outputs: batch,
        pooling: Some(pooling),
        flash_attention,
        cache_type: CacheType::F16,
    }
}

/// The context that the model gets, and the memory that it then takes on the CPU.
pub(super) fn size(
    model: &Model,
    pooling: Pooling,
    settings: &WorkerSettings,
) -> Result<(usize, u64), EngineError> {
    fit::context(model.n_ctx_train() as usize, settings, |context| {
        Ok(Context::new(model, shape(context, pooling, &Lane::default()))?.bytes()? + WORKER_OVERHEAD)
    })
}

pub(super) struct EmbeddingEngine<'model> {
    context: Context<'model>,
    limits: Limits,
    /// The most rows that llama.cpp takes at once.
    rows: usize,
    /// Beyond this position the model may have no embedding for one.
    longest: usize,
    vectors: Vec<Vec<f32>>,
}

impl<'model> EmbeddingEngine<'model> {
    pub(super) fn new(
        model: &'model Model,
        pooling: Pooling,
        spec: &EngineSpec,
    ) -> Result<Self, EngineError> {
        let shape = shape(spec.context, pooling, &spec.lane);
        let context =
            Context::new(model, shape)?.with_thread_pool(ThreadPool::new(spec.threads, &spec.cpus)?);
        let limits = Limits {
            cells: shape.cells,
            slots: TEXTS,
            batch: spec.lane.batch(),
            spare_outputs: 0,
            reuse: Reuse::Whole,
            is_recurrent: false,
        };
        Ok(Self {
            context,
            limits,
            rows: shape.batch,
            longest: model.n_ctx_train() as usize,
            vectors: Vec::new(),
        })
    }
}

impl Engine for EmbeddingEngine<'_> {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn edit(&mut self, _: CacheEdit) -> Result<(), EngineError> {
        Ok(())
    }

    /// One text alone may be longer than the batch.
    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        let rows = chunks.iter().flat_map(|chunk| {
            let row = |(position, &token)| Row { token, sequence: chunk.slot, position, wants_logits: true };
            chunk.tokens.iter().take(self.longest).enumerate().map(row)
        });
        for rows in rows.collect::<Vec<_>>().chunks(self.rows) {
            self.context.decode(rows)?;
        }
        self.vectors =
            chunks.iter().map(|chunk| self.context.pooled(chunk.slot)).collect::<Result<_, _>>()?;
        Ok(chunks.iter().try_for_each(|chunk| self.context.truncate(chunk.slot, 0))?)
    }

    fn logits(&mut self, output: usize) -> &mut [f32] {
        &mut self.vectors[output]
    }

    fn piece(&self, _: Token) -> Vec<u8> {
        Vec::new()
    }

    fn end_tokens(&self) -> &[Token] {
        &[]
    }

    fn save(&mut self, _: Slot) -> Result<Vec<u8>, EngineError> {
        Ok(Vec::new())
    }

    fn fallbacks(&mut self) -> Result<Vec<String>, EngineError> {
        Ok(self.context.fallbacks()?)
    }
}
