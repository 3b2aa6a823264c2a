//! A model's KV cache and compute state. Checks here stand in for llama.cpp's aborts.

use std::{ptr, ptr::NonNull, rc::Rc, slice};

use llama_cpp_sys_2 as sys;

use super::{
    GgufModel, LlamaError, Pooling, ThreadPool,
    hook::{self, Computation, OutputLayer},
    log,
    model::Contents,
    shim,
};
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

/// Which logits of a row must be exact. The others are below the highest.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Logits {
    All,
    Highest,
}

/// Owns one of llama.cpp's contexts, and keeps alive all that it points to but its model.
pub(super) struct RawContext {
    pointer: NonNull<sys::llama_context>,
    thread_pool: Option<Rc<ThreadPool>>,
    /// The context that this one drafts for.
    target: Option<Rc<RawContext>>,
}

impl RawContext {
    pub(super) fn as_ptr(&self) -> *mut sys::llama_context {
        self.pointer.as_ptr()
    }
}

impl Drop for RawContext {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and nothing uses it after this. Its fields are dropped later.
        unsafe { sys::llama_free(self.as_ptr()) };
    }
}

pub(crate) struct Context<'model> {
    pub(super) raw: Rc<RawContext>,
    pub(super) shape: ContextShape,
    pub(super) model: &'model GgufModel,
    /// The last batch, if it was evaluated.
    pub(super) last_batch: Vec<Row>,
    /// The logits of those rows of the last batch that have any.
    pub(super) outputs: Vec<*mut f32>,
    output_layer: Option<OutputLayer>,
    /// Whether a token must get the same results in any batch, even where that is slower.
    pub is_exact: bool,
}

impl<'model> Context<'model> {
    pub(crate) fn new(
        model: &'model GgufModel,
        shape: ContextShape,
        pool: ThreadPool,
    ) -> Result<Self, LlamaError> {
        require(model, Contents::Weights)?;
        Self::open(model, shape, Some(pool.into()), None)
    }

    /// A context that drafts for this one, on its threads.
    pub(crate) fn for_drafts(&self, model: &'model GgufModel, kind: DraftKind) -> Result<Self, LlamaError> {
        require(model, Contents::Weights)?;
        self.open_for_drafts(model, kind)
    }

    /// The memory that the weights, the cache and the compute buffers would take, for a model that was
    /// only [described](GgufModel::describe).
    pub(crate) fn measure(model: &'model GgufModel, shape: ContextShape) -> Result<u64, LlamaError> {
        require(model, Contents::Shapes)?;
        Self::open(model, shape, None, None)?.bytes()
    }

    /// The memory that a described `model` would take, as the draft model of a described `target`.
    pub(crate) fn measure_for_drafts(
        target: &'model GgufModel,
        shape: ContextShape,
        model: &'model GgufModel,
        kind: DraftKind,
    ) -> Result<u64, LlamaError> {
        require(target, Contents::Shapes)?;
        require(model, Contents::Shapes)?;
        Self::open(target, shape, None, None)?.open_for_drafts(model, kind)?.bytes()
    }

    fn open_for_drafts(&self, model: &'model GgufModel, kind: DraftKind) -> Result<Self, LlamaError> {
        let shape = ContextShape { outputs: self.shape.sequences.max(DRAFT_BATCH), ..self.shape };
        Self::open(model, shape, self.raw.thread_pool.clone(), Some((self, kind)))
    }

    fn open(
        model: &'model GgufModel,
        shape: ContextShape,
        thread_pool: Option<Rc<ThreadPool>>,
        drafts_for: Option<(&Self, DraftKind)>,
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
            params.embeddings = true;
            params.pooling_type = pooling.kind;
        }
        // One pool of cells: a lone request may use them all, and sequences can share a prefix.
        params.kv_unified = true;
        params.swa_full = false;
        params.type_k = hook::cache_type_id(shape.cache_type);
        params.type_v = params.type_k;
        if !shape.flash_attention {
            params.flash_attn_type = sys::LLAMA_FLASH_ATTN_TYPE_DISABLED;
        }
        if let Some((target, kind)) = drafts_for {
            params.n_ubatch = DRAFT_BATCH as u32;
            params.ctx_other = target.raw.as_ptr();
            if kind == DraftKind::Mtp {
                params.ctx_type = sys::LLAMA_CONTEXT_TYPE_MTP;
            }
        }
        // SAFETY: the model outlives the context, by the lifetime, and the context keeps its target.
        let pointer =
            log::explained(|| NonNull::new(unsafe { sys::llama_init_from_model(model.as_ptr(), params) }))?;
        if let Some(pool) = &thread_pool {
            // SAFETY: the context keeps the pool until it has freed itself.
            unsafe {
                sys::llama_attach_threadpool(pointer.as_ptr(), pool.ggml(), pool.ggml());
                sys::llama_set_n_threads(pointer.as_ptr(), pool.count, pool.count);
            }
        }
        let target = drafts_for.map(|(target, _)| target.raw.clone());
        let raw = Rc::new(RawContext { pointer, thread_pool, target });
        Ok(Self {
            raw,
            shape,
            model,
            last_batch: Vec::new(),
            outputs: Vec::new(),
            output_layer: None,
            is_exact: false,
        })
    }

    pub(super) fn drafts_for(&self, other: &Context) -> bool {
        self.raw.target.as_ref().is_some_and(|target| Rc::ptr_eq(target, &other.raw))
    }

    /// Lets steps that want only the [highest](Logits::Highest) logits read a shortlist of the output layer.
    pub(crate) fn allow_shortlist(&mut self) {
        self.output_layer = self.model.output_layer();
    }

    /// How many of its pool's threads compute a batch of one row.
    pub(crate) fn set_decode_threads(&mut self, threads: usize) {
        let Some(pool) = &self.raw.thread_pool else { return };
        // SAFETY: the context is alive, and the pool has that many.
        unsafe { sys::llama_set_n_threads(self.raw.as_ptr(), pool.count.min(threads as i32), pool.count) };
    }

    fn bytes(&self) -> Result<u64, LlamaError> {
        let mut bytes = 0;
        // SAFETY: the context is alive.
        shim::call(|sink| unsafe { shim::snapserve_context_bytes(self.raw.as_ptr(), &mut bytes, sink) })?;
        Ok(bytes as u64)
    }

    /// The operations of a prompt or of a step that none of the model's accelerators can do.
    pub(crate) fn fallbacks(&mut self) -> Result<Vec<String>, LlamaError> {
        // SAFETY: the context is alive.
        let lines = shim::call(|sink| unsafe { shim::snapserve_fallbacks(self.raw.as_ptr(), sink) })?;
        Ok(lines.lines().map(String::from).collect())
    }

    /// Evaluates the rows, and returns when the result is ready.
    pub(crate) fn decode(&mut self, rows: &[Row], wanted: Logits) -> Result<(), LlamaError> {
        self.evaluate(rows, None, wanted)
    }

    /// Like [`Self::decode`], with a vector for each row in place of its token's own.
    pub(crate) fn decode_vectors(&mut self, rows: &[Row], vectors: &mut [f32]) -> Result<(), LlamaError> {
        assert_eq!(vectors.len(), rows.len() * self.model.n_embd() as usize);
        self.evaluate(rows, Some(vectors), Logits::All)
    }

    fn evaluate(
        &mut self,
        rows: &[Row],
        vectors: Option<&mut [f32]>,
        wanted: Logits,
    ) -> Result<(), LlamaError> {
        self.last_batch.clear();
        self.outputs.clear();
        let outputs =
            Vec::from_iter((0..).zip(rows).filter(|(_, row)| row.wants_logits).map(|(index, _)| index));
        assert!(rows.len() <= self.shape.batch && outputs.len() <= self.shape.outputs);

        let mut tokens: Vec<_> = rows.iter().map(|row| row.token).collect();
        let mut positions: Vec<_> = rows.iter().map(|row| row.position as sys::llama_pos).collect();
        let mut sequences: Vec<_> = rows.iter().map(|row| self.sequence_id(row.sequence)).collect();
        let mut sequence_lists: Vec<_> = sequences.iter_mut().map(ptr::from_mut).collect();
        let mut list_lengths = vec![1; rows.len()];
        let mut logits: Vec<_> = rows.iter().map(|row| i8::from(row.wants_logits)).collect();
        let batch = sys::llama_batch {
            n_tokens: rows.len() as i32,
            token: if vectors.is_some() { ptr::null_mut() } else { tokens.as_mut_ptr() },
            embd: vectors.map_or(ptr::null_mut(), <[f32]>::as_mut_ptr),
            pos: positions.as_mut_ptr(),
            n_seq_id: list_lengths.as_mut_ptr(),
            seq_id: sequence_lists.as_mut_ptr(),
            logits: logits.as_mut_ptr(),
        };
        // SAFETY: every array has `n_tokens` entries and outlives the calls. llama.cpp checks the
        // tokens and positions itself.
        log::explained(|| unsafe {
            self.computing_logits(wanted, || {
                let status = sys::llama_decode(self.raw.as_ptr(), batch);
                sys::llama_synchronize(self.raw.as_ptr());
                (status == 0).then_some(())
            })
        })?;
        self.last_batch.extend(rows);
        // Asking for a row waits for the device, which another thread may be using later.
        if self.shape.pooling.is_none() {
            // SAFETY: the context is alive, and these rows have logits.
            let logits = |row| unsafe { sys::llama_get_logits_ith(self.raw.as_ptr(), row) };
            self.outputs = outputs.into_iter().map(logits).collect();
        }
        Ok(())
    }

    /// Wraps every call that has llama.cpp compute with this context.
    pub(super) fn computing<T>(&self, compute: impl FnOnce() -> T) -> T {
        self.computing_logits(Logits::All, compute)
    }

    fn computing_logits<T>(&self, wanted: Logits, compute: impl FnOnce() -> T) -> T {
        let pool = self.raw.thread_pool.as_ref().expect("only a context that is measured has no threads");
        let shortlisted = self.output_layer.as_ref().filter(|_| wanted == Logits::Highest);
        // SAFETY: the context is alive.
        unsafe {
            hook::computing(
                &Computation {
                    threads: &pool.threads,
                    context: self.raw.as_ptr(),
                    shortlisted,
                    is_exact: self.is_exact,
                },
                compute,
            )
        }
    }

    /// The logits of the `output`th row that wanted them in the last batch.
    pub(crate) fn logits(&mut self, output: usize) -> &mut [f32] {
        // SAFETY: that row has logits, one for each token, and they last until the next decode,
        // which the borrow of `self` holds off.
        unsafe {
            let logits = self.outputs[output];
            assert!(!logits.is_null(), "the model gave no logits");
            slice::from_raw_parts_mut(logits, self.model.n_vocab() as usize)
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

/// Without this check, llama.cpp would compute with tensors that are not there.
fn require(model: &GgufModel, contents: Contents) -> Result<(), LlamaError> {
    if model.contents == contents {
        return Ok(());
    }
    Err(LlamaError(
        format!("the model was opened for its {:?}, and not its {contents:?}", model.contents).to_lowercase(),
    ))
}
