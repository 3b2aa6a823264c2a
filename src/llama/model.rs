//! A GGUF model, loaded whole or only described.

use std::{ops::Deref, path::Path};

use llama_cpp_2::model::{LlamaModel, params::LlamaModelParams};
use llama_cpp_sys_2 as sys;

use super::{LlamaError, backend, log};

#[derive(Debug)]
pub(crate) struct Model(LlamaModel);

impl Model {
    pub(crate) fn load(path: &Path) -> Result<Self, LlamaError> {
        // Read, not mapped: repacked weights would be resident twice, and beyond the budget.
        Self::open(path, LlamaModelParams::default().with_use_mmap(false))
    }

    /// Reads the vocabulary and the tensors' shapes, but no weights. Its contexts allocate nothing
    /// and must not decode.
    pub(crate) fn describe(path: &Path) -> Result<Self, LlamaError> {
        Self::open(path, LlamaModelParams::default().with_no_alloc(true))
    }

    /// Reads a file that has a vocabulary and no tensors. It can have no context.
    pub(crate) fn vocabulary(path: &Path) -> Result<Self, LlamaError> {
        Self::open(path, LlamaModelParams::default().with_vocab_only(true))
    }

    fn open(path: &Path, params: LlamaModelParams) -> Result<Self, LlamaError> {
        let named = |cause: &dyn std::fmt::Display| LlamaError(format!("{}: {cause}", path.display()));
        path.metadata().map_err(|error| named(&error))?;
        let (backend, params) = (backend(), params.with_n_gpu_layers(0));
        let model = log::explained(|| LlamaModel::load_from_file(backend, path, &params).ok());
        model.map(Self).map_err(|error| named(&error))
    }

    /// Whether the model predicts next tokens, as an embedding or encoder-decoder model does not.
    pub(crate) fn generates_text(&self) -> bool {
        let architecture = self.meta_val_str("general.architecture").unwrap_or_default();
        let causal = self.meta_val_str(&format!("{architecture}.attention.causal"));
        // SAFETY: the model is alive.
        let has_encoder = unsafe { sys::llama_model_has_encoder(self.as_ptr()) };
        !has_encoder && !causal.is_ok_and(|causal| causal == "false")
    }

    /// Whether a sequence can be cut back to any length. A recurrent state cannot, and a sliding
    /// window has forgotten the tokens before it.
    pub(crate) fn can_rewind(&self) -> bool {
        // SAFETY: the model is alive.
        let window = unsafe { sys::llama_model_n_swa(self.as_ptr()) };
        window == 0 && !self.is_recurrent() && !self.is_hybrid()
    }

    pub(super) fn as_ptr(&self) -> *mut sys::llama_model {
        const { assert!(size_of::<LlamaModel>() == size_of::<*mut sys::llama_model>()) };
        // SAFETY: `LlamaModel` is `repr(transparent)` over this pointer, at the pinned version.
        unsafe { *std::ptr::from_ref(&self.0).cast() }
    }
}

impl Deref for Model {
    type Target = LlamaModel;

    fn deref(&self) -> &LlamaModel {
        &self.0
    }
}
