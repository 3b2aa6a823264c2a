//! A model's KV cache and compute state. Checks here stand in for llama.cpp's aborts.

use std::{ptr, ptr::NonNull, rc::Rc, slice};

use llama_cpp_sys_2 as sys;

use super::{LlamaError, Model, Pooling, ThreadPool, hook, log, shim};
use crate::shared::{device::CacheType, job::DraftKind};

/// The most rows that a draft model computes at once, which is more than any draft has. With its
/// target's batch, its buffers would outgrow an NPU.
pub(crate) const DRAFT_BATCH: usize = 64;

#[derive(Debug, Clone, Copy)]
pub(crate) struct ContextShape {
    /// KV cells, shared by all sequences.
    pub cells: usize,
    pub sequences: usize,
    /// The most rows in one call to [`Context::decode`].
    pub batch: usize,
    /// The most of them that want logits. At least `sequences`.
    pub outputs: usize,
    pub pooling: Option<Pooling>,
    /// Where it is allowed, llama.cpp still does without it on a device that lacks it.
    pub flash_attention: bool,
    pub cache_type: CacheType,
}

/// One token of a batch.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Row {
    pub token: sys::llama_token,
    pub sequence: usize,
    pub position: usize,
    pub wants_logits: bool,
}

pub(crate) struct Context<'model> {
    pub(super) raw: NonNull<sys::llama_context>,
    pub(super) shape: ContextShape,
    vocabulary_size: usize,
    /// The rows of the last batch that have logits.
    outputs: Vec<i32>,
    thread_pool: Option<Rc<ThreadPool>>,
    pub(super) model: &'model Model,
}

impl<'model> Context<'model> {
    pub(crate) fn new(model: &'model Model, shape: ContextShape) -> Result<Self, LlamaError> {
        Self::open(model, shape, |_| {})
    }

    /// A context that drafts for this one, on its threads. It must be dropped first.
    pub(crate) fn for_drafts(&self, model: &'model Model, kind: DraftKind) -> Result<Self, LlamaError> {
        let shape = ContextShape { outputs: self.shape.sequences.max(DRAFT_BATCH), ..self.shape };
        let context = Self::open(model, shape, |params| {
            (params.n_ubatch, params.ctx_other) = (DRAFT_BATCH as u32, self.raw.as_ptr());
            if kind == DraftKind::Mtp {
                params.ctx_type = sys::LLAMA_CONTEXT_TYPE_MTP;
            }
        })?;
        Ok(self.thread_pool.clone().into_iter().fold(context, Self::with_thread_pool))
    }

    fn open(
        model: &'model Model,
        shape: ContextShape,
        adjust: impl FnOnce(&mut sys::llama_context_params),
    ) -> Result<Self, LlamaError> {
        // SAFETY: a plain constructor.
        let mut params = unsafe { sys::llama_context_default_params() };
        // llama.cpp would cut the batch down to a smaller cache.
        params.n_ctx = shape.cells.max(shape.batch) as u32;
        params.n_batch = shape.batch as u32;
        params.n_ubatch = shape.batch as u32;
        params.n_seq_max = shape.sequences as u32;
        params.n_outputs_max = shape.outputs as u32;
        if let Some(pooling) = shape.pooling {
            (params.embeddings, params.pooling_type) = (true, pooling.kind);
        }
        // One pool of cells: a lone request may use them all, and sequences can share a prefix.
        params.kv_unified = true;
        params.swa_full = false;
        [params.type_k, params.type_v] = [hook::cache_type_id(shape.cache_type); 2];
        if !shape.flash_attention {
            params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_DISABLED;
        }
        adjust(&mut params);
        // SAFETY: the model outlives the context, by the lifetime.
        let raw =
            log::explained(|| NonNull::new(unsafe { sys::llama_init_from_model(model.as_ptr(), params) }))?;
        let vocabulary_size = model.n_vocab() as usize;
        Ok(Self { raw, shape, vocabulary_size, outputs: Vec::new(), thread_pool: None, model })
    }

    pub(crate) fn with_thread_pool(mut self, pool: impl Into<Rc<ThreadPool>>) -> Self {
        let pool = pool.into();
        // SAFETY: the context keeps the pool until it has freed itself.
        unsafe {
            sys::llama_attach_threadpool(self.raw.as_ptr(), pool.raw.as_ptr(), pool.raw.as_ptr());
            sys::llama_set_n_threads(self.raw.as_ptr(), pool.threads, pool.threads);
        }
        self.thread_pool = Some(pool);
        self
    }

    /// How many of its pool's threads compute a batch of one row.
    pub(crate) fn set_decode_threads(&mut self, threads: usize) {
        let Some(pool) = &self.thread_pool else { return };
        // SAFETY: the context is alive, and the pool has that many.
        unsafe {
            sys::llama_set_n_threads(self.raw.as_ptr(), pool.threads.min(threads as i32), pool.threads)
        };
    }

    /// The memory that the weights, the cache and the compute buffers take, or would take.
    pub(crate) fn bytes(&self) -> Result<u64, LlamaError> {
        shim::context_bytes(self.raw)
    }

    /// The operations of a prompt or of a step that none of the model's accelerators can do.
    pub(crate) fn fallbacks(&mut self) -> Result<Vec<String>, LlamaError> {
        shim::fallbacks(self.raw)
    }

    /// Evaluates the rows, and returns when the result is ready.
    pub(crate) fn decode(&mut self, rows: &[Row]) -> Result<(), LlamaError> {
        self.outputs = (0..).zip(rows).filter(|(_, row)| row.wants_logits).map(|(index, _)| index).collect();
        assert!(rows.len() <= self.shape.batch && self.outputs.len() <= self.shape.outputs);

        let mut tokens: Vec<_> = rows.iter().map(|row| row.token).collect();
        let mut positions: Vec<_> = rows.iter().map(|row| row.position as sys::llama_pos).collect();
        let mut sequences: Vec<_> = rows.iter().map(|row| self.sequence_id(row.sequence)).collect();
        let mut sequence_lists: Vec<_> = sequences.iter_mut().map(ptr::from_mut).collect();
        let mut list_lengths = vec![1; rows.len()];
        let mut logits: Vec<_> = rows.iter().map(|row| i8::from(row.wants_logits)).collect();
        let batch = sys::llama_batch {
            n_tokens: rows.len() as i32,
            token: tokens.as_mut_ptr(),
            embd: ptr::null_mut(),
            pos: positions.as_mut_ptr(),
            n_seq_id: list_lengths.as_mut_ptr(),
            seq_id: sequence_lists.as_mut_ptr(),
            logits: logits.as_mut_ptr(),
        };
        // SAFETY: every array has `n_tokens` entries and outlives the calls. llama.cpp checks the
        // tokens and positions itself.
        log::explained(|| unsafe {
            let status = sys::llama_decode(self.raw.as_ptr(), batch);
            sys::llama_synchronize(self.raw.as_ptr());
            (status == 0).then_some(())
        })
    }

    /// The logits of the `output`th row that wanted them in the last batch.
    pub(crate) fn logits(&mut self, output: usize) -> &mut [f32] {
        // SAFETY: that row has logits, one for each token, and they last until the next decode,
        // which the borrow of `self` holds off.
        unsafe {
            let logits = sys::llama_get_logits_ith(self.raw.as_ptr(), self.outputs[output]);
            assert!(!logits.is_null(), "the model gave no logits");
            slice::from_raw_parts_mut(logits, self.vocabulary_size)
        }
    }

    /// The vector of a sequence whose last token was in the last batch.
    pub(crate) fn pooled(&mut self, sequence: usize) -> Result<Vec<f32>, LlamaError> {
        // SAFETY: the context is alive, and a vector has the model's dimensions.
        log::explained_or("the model gave no embedding", || unsafe {
            let vector = sys::llama_get_embeddings_seq(self.raw.as_ptr(), self.sequence_id(sequence));
            (!vector.is_null()).then(|| slice::from_raw_parts(vector, self.model.dimensions()).to_vec())
        })
    }

    pub(super) fn sequence_id(&self, sequence: usize) -> sys::llama_seq_id {
        assert!(sequence < self.shape.sequences);
        sequence as sys::llama_seq_id
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and nothing uses it after this.
        unsafe { sys::llama_free(self.raw.as_ptr()) };
    }
}
