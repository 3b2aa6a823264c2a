//! The engine for a model that embeds or scores texts. It keeps nothing from one step to the next.

use super::{
    error::EngineError,
    fit::{self, WORKER_OVERHEAD},
};
use crate::{
    shared::{
        config::WorkerSettings,
        device::{CacheType, Lane},
        ipc::EngineSpec,
        job::Token,
    },
    worker::llama::{Context, ContextShape, GgufModel, Logits, Pooling, Row, ThreadPool, TokenTypes},
};

fn shape(context: usize, pooling: Pooling, lane: &Lane) -> ContextShape {
    let cells = context.max(lane.batch());
    let batch = if pooling.needs_whole_text { cells } else { lane.batch() };
    let flash_attention = lane.flash_attention();
    ContextShape {
        cells,
        sequences: Encoder::MOST_TEXTS,
        batch,
        outputs: batch,
        pooling: Some(pooling),
        flash_attention,
        cache_type: CacheType::F16,
    }
}

/// The context that the model gets, and the memory that it then takes on the CPU.
pub(super) fn size(
    model: &GgufModel,
    pooling: Pooling,
    settings: &WorkerSettings,
) -> Result<(usize, u64), EngineError> {
    fit::context(model.n_ctx_train() as usize, settings, |context| {
        Ok(Context::measure(model, shape(context, pooling, &Lane::default()))? + WORKER_OVERHEAD)
    })
}

pub(crate) struct Encoder<'model> {
    context: Context<'model>,
    batch: usize,
    /// The most rows that llama.cpp takes at once.
    rows: usize,
    /// Beyond this position the model may have no embedding for one.
    longest: usize,
    /// Of a reranker that tells its two texts apart by them.
    token_types: Option<TokenTypes<'model>>,
}

impl<'model> Encoder<'model> {
    /// The most texts in one step.
    pub(crate) const MOST_TEXTS: usize = 32;

    pub(super) fn new(
        model: &'model GgufModel,
        pooling: Pooling,
        spec: &EngineSpec,
    ) -> Result<Self, EngineError> {
        let shape = shape(spec.context, pooling, &spec.lane);
        let context = Context::new(model, shape, ThreadPool::new(spec.threads, &spec.cpus)?)?;
        Ok(Self {
            context,
            batch: spec.lane.batch(),
            rows: shape.batch,
            longest: model.n_ctx_train() as usize,
            token_types: model.score().and_then(|_| TokenTypes::of(model)),
        })
    }

    /// The most tokens in a step. One text alone may have more.
    pub(crate) fn batch(&self) -> usize {
        self.batch
    }

    /// Gives one vector for each text.
    pub(crate) fn encode(&mut self, texts: &[Vec<Token>]) -> Result<Vec<Vec<f32>>, EngineError> {
        let mut rows = Vec::new();
        for (sequence, text) in texts.iter().enumerate() {
            let row = |(position, &token)| Row { token, sequence, position, wants_logits: true };
            rows.extend(text.iter().take(self.longest).enumerate().map(row));
        }
        for rows in rows.chunks(self.rows) {
            match &self.token_types {
                Some(types) => {
                    let pairs = rows.chunk_by(|one, other| one.sequence == other.sequence);
                    let vectors = pairs
                        .flat_map(|pair| types.vectors(&Vec::from_iter(pair.iter().map(|row| row.token))));
                    self.context.decode_vectors(rows, &mut Vec::from_iter(vectors))?;
                }
                None => self.context.decode(rows, Logits::All)?,
            }
        }
        let mut vectors = Vec::new();
        for sequence in 0..texts.len() {
            vectors.push(self.context.pooled(sequence)?);
            self.context.truncate(sequence, 0)?;
        }
        Ok(vectors)
    }

    /// The operations that its accelerators leave to the CPU.
    pub(super) fn fallbacks(&mut self) -> Result<Vec<String>, EngineError> {
        Ok(self.context.fallbacks()?)
    }
}
