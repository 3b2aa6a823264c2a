//! Opens a model with the runtime that its file is for.

use std::path::Path;

use super::{
    Engine, EngineError,
    canary::{self, Canary},
    llama::{self, LlamaEngine},
    qairt,
    vocabulary::Vocabulary,
};
use crate::{
    llama::{LlamaError, Model},
    protocol::{Check, EngineSpec, Lane, ModelInfo, Runtime, Sizing, Token},
    store::{self, Bundle},
};

/// What the CPU makes of the canary. The model is closed again, so that it is never resident twice.
pub(crate) fn reference(spec: &EngineSpec) -> Result<Canary, EngineError> {
    let opened = Opened::open(&spec.path, Model::map)?;
    let small = EngineSpec { lane: Lane::default(), context: 1, slots: 1, ..spec.clone() };
    Canary::run(&mut LlamaEngine::new(&opened.model, &small)?, &opened.sample_text())
}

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

    pub(crate) fn to_generate(spec: &EngineSpec) -> Result<Self, EngineError> {
        Self::open(&spec.path, |path| Model::load(path, &spec.lane))
    }

    fn open(
        path: &Path,
        open_gguf: impl Fn(&Path) -> Result<Model, LlamaError>,
    ) -> Result<Self, EngineError> {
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

    /// Tokens of ordinary text.
    pub(crate) fn sample_text(&self) -> Vec<Token> {
        Vocabulary::new(&self.model).tokenize(canary::TEXT)
    }

    /// Works out how large its engine will be, without allocating any of it.
    pub(crate) fn inspect(&self, sizing: Sizing) -> Result<ModelInfo, EngineError> {
        let ((context, memory), slots) = match &self.bundle {
            Some(bundle) => (qairt::size(bundle, sizing)?, qairt::SLOTS),
            None => (llama::size(&self.model, sizing)?, sizing.slots),
        };
        // A vocabulary has no layers to ask about.
        let shape = self
            .bundle
            .is_none()
            .then(|| (self.model.n_layer() + 1, self.model.n_embd() as u64, self.model.n_head().into()));
        let (layers, width, heads) = shape.unwrap_or_default();
        let vocabulary = self.model.vocab();
        Ok(ModelInfo {
            context,
            slots,
            memory,
            layers,
            width,
            heads,
            vocabulary_size: vocabulary.n_tokens(),
            bos: vocabulary.should_add_bos().then(|| vocabulary.bos().0),
            has_template: self.model.chat_template(None).is_ok(),
            llama_cpp_version: crate::llama::version(),
        })
    }

    /// The engine, which must agree with the [`reference`] if it is given one.
    pub(crate) fn engine(
        &self,
        spec: &EngineSpec,
        reference: Option<Canary>,
    ) -> Result<(Box<dyn Engine + '_>, Option<Check>), EngineError> {
        if let Some(bundle) = &self.bundle {
            return Ok((Box::new(qairt::QairtEngine::new(bundle, &self.model, spec)?), None));
        }
        let mut engine = LlamaEngine::new(&self.model, spec)?;
        let check = |reference| {
            // Of layers that were left to the CPU on purpose, a device may say that it cannot reach them.
            let fallbacks = if spec.lane.layers.is_none() { engine.fallbacks()? } else { Vec::new() };
            let deviation = Canary::run(&mut engine, &self.sample_text())?.compare(&reference)?;
            Ok::<_, EngineError>(Check { deviation, fallbacks })
        };
        let check = reference.map(check).transpose()?;
        Ok((Box::new(engine), check))
    }
}
