//! Opens a model with the runtime that its file is for.

use std::path::Path;

use super::{Engine, EngineError, llama, qairt};
use crate::{
    llama::{LlamaError, Model},
    protocol::{EngineSpec, ModelInfo, Runtime, Sizing},
    store::{self, Bundle},
};

pub(crate) struct Opened {
    /// Of a bundle, the vocabulary alone.
    model: Model,
    bundle: Option<Bundle>,
}

impl Opened {
    /// Reads no weights.
    pub(crate) fn to_prepare(path: &Path) -> Result<Self, EngineError> {
        Self::open(path, Model::describe)
    }

    pub(crate) fn to_generate(path: &Path) -> Result<Self, EngineError> {
        Self::open(path, Model::load)
    }

    fn open(path: &Path, open_gguf: fn(&Path) -> Result<Model, LlamaError>) -> Result<Self, EngineError> {
        if store::runtime_of(path) == Runtime::LlamaCpp {
            return Ok(Self { model: open_gguf(path)?, bundle: None });
        }
        let bundle = Bundle::open(path)?;
        Ok(Self { model: Model::vocabulary(&bundle.vocabulary_gguf()?)?, bundle: Some(bundle) })
    }

    /// Its vocabulary and chat template.
    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    /// Works out how large its engine will be, without allocating any of it.
    pub(crate) fn inspect(&self, sizing: Sizing) -> Result<ModelInfo, EngineError> {
        let ((context, memory), slots) = match &self.bundle {
            Some(bundle) => (qairt::size(bundle, sizing)?, qairt::SLOTS),
            None => (llama::size(&self.model, sizing)?, sizing.slots),
        };
        let vocabulary = self.model.vocab();
        Ok(ModelInfo {
            context,
            slots,
            memory,
            vocabulary_size: vocabulary.n_tokens(),
            bos: vocabulary.should_add_bos().then(|| vocabulary.bos().0),
            has_template: self.model.chat_template(None).is_ok(),
            llama_cpp_version: crate::llama::version(),
        })
    }

    pub(crate) fn engine(&self, spec: &EngineSpec) -> Result<Box<dyn Engine + '_>, EngineError> {
        Ok(match &self.bundle {
            Some(bundle) => Box::new(qairt::QairtEngine::new(bundle, &self.model, spec)?),
            None => Box::new(llama::LlamaEngine::new(&self.model, spec)?),
        })
    }
}
