//! A GGUF model, loaded whole or only described.

use std::{
    ffi::CStr,
    io, mem,
    ops::Deref,
    path::Path,
    ptr::{self, NonNull},
};

use llama_cpp_2::model::LlamaModel;
use llama_cpp_sys_2 as sys;

use super::{
    LlamaError, device,
    error::c_string,
    hook::{self, OutputLayer},
    init::init,
    log,
    packed::{Layout, Mapping, snapserve_model_tensor},
    shim,
};
use crate::shared::{
    device::Lane,
    ipc::{PackedCopies, Score},
    job::DraftKind,
};

#[derive(Debug)]
pub(crate) struct GgufModel {
    model: LlamaModel,
    pub(super) contents: Contents,
    /// The list ends in a null. llama.cpp keeps a pointer to it.
    _devices: Vec<sys::ggml_backend_dev_t>,
    /// Its weights, if they are those of a packed copy. This is dropped after the model.
    mapping: Option<Mapping>,
}

// SAFETY: nothing changes a model once it is open, and llama.cpp lets any number of threads read one.
unsafe impl Sync for GgufModel {}

/// How much of its file a model has read.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Contents {
    Vocabulary,
    /// The vocabulary, and the tensors' shapes.
    Shapes,
    Weights,
}

/// How an embedding model makes one vector of a text's.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pooling {
    pub(super) kind: sys::llama_pooling_type,
    /// Whether a text must be in one batch.
    pub needs_whole_text: bool,
}

impl GgufModel {
    /// Reads the weights rather than mapping them: repacked or offloaded, they would be resident
    /// twice, and beyond the budget. An MTP head in the file is read only if it is asked for.
    pub(crate) fn load(path: &Path, lane: &Lane, with_head: bool) -> Result<Self, LlamaError> {
        Self::open(path, lane, |params| params.load_mtp = with_head)
    }

    /// For the CPU: maps a copy of the weights that is packed for the selected kernels, and first makes it if
    /// there is none. A model that can have no copy is [loaded](Self::load).
    pub(crate) fn load_packed(
        path: &Path,
        copies: &PackedCopies,
        with_head: bool,
    ) -> Result<Self, LlamaError> {
        let load = || Self::load(path, &Lane::default(), with_head);
        let warn = |error| tracing::warn!("{}: its packed weights are not kept: {error}", path.display());
        let mut model = Self::describe(path, with_head)?;
        // SAFETY: the model is kept for as long as its layout is used.
        let Some(layout) = (unsafe { Layout::of(model.as_ptr()) }) else { return load() };
        let Ok(copy) = copies.copy(&layout.description, layout.bytes as u64).map_err(warn) else {
            return load();
        };
        let existing = copy.open();
        if existing.is_none() {
            let loaded = load()?;
            // SAFETY: the model is alive, and has its weights.
            let written = copy.write(|file| unsafe {
                let same = Layout::of(loaded.as_ptr()).filter(|own| own.description == layout.description);
                same.ok_or_else(|| io::Error::other("the model changed while it was read"))?.write(file)
            });
            if written.map_err(warn).is_err() {
                return Ok(loaded);
            }
        }
        let Some(file) = existing.or_else(|| copy.open()) else { return load() };
        // SAFETY: a copy is replaced or removed, but never changed.
        let Ok(mapping) = unsafe { layout.map(&file) }.map_err(warn) else { return load() };
        model.mapping = Some(mapping);
        model.contents = Contents::Weights;
        Ok(model)
    }

    /// Maps the weights, for a few steps on the CPU. That is quick to open, and slow to run.
    pub(crate) fn map(path: &Path) -> Result<Self, LlamaError> {
        Self::open(path, &Lane::default(), |params| {
            params.load_mode = sys::LLAMA_LOAD_MODE_MMAP;
            params.use_extra_bufts = false;
        })
    }

    /// Reads the vocabulary and the tensors' shapes, but no weights. Its contexts can only be measured.
    pub(crate) fn describe(path: &Path, with_head: bool) -> Result<Self, LlamaError> {
        Self::open(path, &Lane::default(), |params| {
            params.no_alloc = true;
            params.load_mtp = with_head;
        })
    }

    /// Reads a file that has a vocabulary and no tensors. It can have no context.
    pub(crate) fn vocabulary(path: &Path) -> Result<Self, LlamaError> {
        Self::open(path, &Lane::default(), |params| params.vocab_only = true)
    }

    fn open(
        path: &Path,
        lane: &Lane,
        adjust: impl FnOnce(&mut sys::llama_model_params),
    ) -> Result<Self, LlamaError> {
        let named = |cause: &dyn std::fmt::Display| LlamaError(format!("{}: {cause}", path.display()));
        path.metadata().map_err(|error| named(&error))?;
        init()?;
        let devices = lane.accelerators.iter().map(device::find).chain([Ok(ptr::null_mut())]);
        let c_path = c_string(path)?;
        let mut devices = devices.collect::<Result<Vec<_>, _>>()?;
        // SAFETY: a plain constructor.
        let mut params = unsafe { sys::llama_model_default_params() };
        params.devices = devices.as_mut_ptr();
        params.n_gpu_layers = lane.ngl();
        params.load_mode = sys::LLAMA_LOAD_MODE_NONE;
        adjust(&mut params);
        // SAFETY: the path outlives the call, and the list of devices the model.
        let load = || NonNull::new(unsafe { sys::llama_model_load_from_file(c_path.as_ptr(), params) });
        let raw = log::explained(load).map_err(|error| named(&error))?;
        // SAFETY: `LlamaModel` is `repr(transparent)` over this pointer, at the pinned version, and frees it.
        let model = unsafe { mem::transmute::<NonNull<sys::llama_model>, LlamaModel>(raw) };
        let contents = match params {
            sys::llama_model_params { vocab_only: true, .. } => Contents::Vocabulary,
            sys::llama_model_params { no_alloc: true, .. } => Contents::Shapes,
            _ => Contents::Weights,
        };
        Ok(Self { model, contents, _devices: devices, mapping: None })
    }

    /// Whether it is an encoder-decoder model, which nothing here can run.
    pub(crate) fn is_unsupported(&self) -> bool {
        // SAFETY: the model is alive.
        unsafe { sys::llama_model_has_encoder(self.as_ptr()) && sys::llama_model_has_decoder(self.as_ptr()) }
    }

    /// `None` for a model that is no reranker.
    pub(crate) fn score(&self) -> Option<Score> {
        (self.pooling_type()? == sys::LLAMA_POOLING_TYPE_RANK).then(|| {
            // llama.cpp ends these with a softmax over "yes" and "no".
            if self.meta_val_str("general.architecture").is_ok_and(|name| name.starts_with("qwen3")) {
                Score::Probability
            } else if self.setting("classifier.gives_logits").is_some_and(|gives| gives == "true") {
                Score::Logit
            } else {
                Score::LogitOfProbability
            }
        })
    }

    /// `None` for a model that generates text.
    pub(crate) fn pooling(&self) -> Option<Pooling> {
        // SAFETY: the model is alive.
        let has_encoder = unsafe { sys::llama_model_has_encoder(self.as_ptr()) };
        let is_causal =
            !has_encoder && self.setting("attention.causal").is_none_or(|causal| causal != "false");
        // An encoder that names no pooling gets sentence-transformers' default.
        let kind = self.pooling_type().or((!is_causal).then_some(sys::LLAMA_POOLING_TYPE_MEAN))?;
        Some(Pooling { kind, needs_whole_text: !is_causal || kind != sys::LLAMA_POOLING_TYPE_LAST })
    }

    fn pooling_type(&self) -> Option<sys::llama_pooling_type> {
        let named = self.setting("pooling_type").and_then(|kind| kind.parse().ok());
        // Many rerankers name no pooling, and are known only by the layer that gives their score.
        let has_classifier =
            || self.tensors().any(|tensor| tensor.name.starts_with(&b"cls.".map(|letter| letter as _)));
        named
            .filter(|&kind| kind > sys::LLAMA_POOLING_TYPE_NONE)
            .or_else(|| has_classifier().then_some(sys::LLAMA_POOLING_TYPE_RANK))
    }

    pub(super) fn setting(&self, key: &str) -> Option<String> {
        let architecture = self.meta_val_str("general.architecture").ok()?;
        self.meta_val_str(&format!("{architecture}.{key}")).ok()
    }

    /// The length of a pooled vector.
    pub(crate) fn dimensions(&self) -> usize {
        if self.score().is_some() {
            return 1;
        }
        // SAFETY: the model is alive.
        unsafe { sys::llama_model_n_embd_out(self.as_ptr()) as usize }
    }

    /// llama.cpp's name for its quantisation, such as `Q4_0`, or `Q4_K - Medium`.
    pub(crate) fn quantisation(&self) -> String {
        // SAFETY: the model is alive, and the name is a literal.
        let name = unsafe { CStr::from_ptr(sys::llama_ftype_name(sys::llama_model_ftype(self.as_ptr()))) };
        name.to_string_lossy().replace("(guessed)", "").trim().into()
    }

    /// The bytes of weights that a step of one token reads.
    pub(crate) fn step_bytes(&self) -> u64 {
        // SAFETY: the model is alive.
        unsafe { shim::snapserve_step_bytes(self.as_ptr()) as u64 }
    }

    /// Whether it has weights that give the same results in any batch only in a [context](super::Context) that is exact.
    pub(crate) fn has_inexact_weights(&self) -> bool {
        self.tensors().any(hook::need_asking)
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = &sys::ggml_tensor> {
        // SAFETY: the model is alive, and the list of its tensors ends in a null.
        (0..).map_while(|index| unsafe { snapserve_model_tensor(self.as_ptr(), index).as_ref() })
    }

    pub(super) fn output_layer(&self) -> Option<OutputLayer> {
        // SAFETY: the model is alive.
        unsafe { OutputLayer::of(self.as_ptr()) }
    }

    /// The memory that a shortlist of its output layer may take.
    pub(crate) fn shortlist_bytes(&self) -> u64 {
        self.output_layer().map_or(0, |layer| layer.bytes as u64)
    }

    /// Whether a sequence can be cut back to any length. A recurrent state cannot, and a sliding
    /// window has forgotten the tokens before it.
    pub(crate) fn can_rewind(&self) -> bool {
        !self.has_window() && !self.has_recurrence()
    }

    pub(crate) fn has_recurrence(&self) -> bool {
        self.is_recurrent() || self.is_hybrid()
    }

    /// What it would be as a draft model.
    pub(crate) fn draft_kind(&self) -> DraftKind {
        // SAFETY: the model is alive.
        let has_head = unsafe { sys::llama_model_n_layer_nextn(self.as_ptr()) > 0 };
        match self.meta_val_str("general.architecture").as_deref() {
            Ok("eagle3") => DraftKind::Eagle3,
            _ if has_head => DraftKind::Mtp,
            _ => DraftKind::Simple,
        }
    }

    pub(super) fn has_window(&self) -> bool {
        // SAFETY: the model is alive.
        unsafe { sys::llama_model_n_swa(self.as_ptr()) > 0 }
    }

    pub(super) fn as_ptr(&self) -> *mut sys::llama_model {
        // SAFETY: `open` made it from this pointer.
        unsafe { *ptr::from_ref(&self.model).cast() }
    }
}

impl Deref for GgufModel {
    type Target = LlamaModel;

    fn deref(&self) -> &LlamaModel {
        &self.model
    }
}
