//! Opens a model with the runtime that its file is for.

use std::path::Path;

use super::{
    Engine, EngineError,
    canary::{self, Canary},
    embedding::{self, EmbeddingEngine},
    fit,
    llama::{self, LlamaEngine},
    qairt,
    vocabulary::Vocabulary,
};
use crate::{
    shared::{
        config::WorkerSettings,
        device::{Lane, Runtime},
        ipc::{Check, EngineSpec, ModelInfo, ModelKind},
        job::{DraftKind, DraftModel, Projection, Token},
        store::{self, Bundle, Defaults},
    },
    worker::llama::{Footprint, LlamaError, Model, Pooling, Projector},
};

/// What the CPU makes of the canary. The model is closed again, so that it is never resident twice.
pub(crate) fn reference(spec: &EngineSpec) -> Result<Canary, EngineError> {
    let opened = Opened::open(&spec.path, Model::map)?;
    let small = EngineSpec {
        lane: Lane::default(),
        context: 1,
        slots: 1,
        projection: None,
        draft_model: None,
        ..spec.clone()
    };
    let (mut engine, _) = opened.engine(&small, None)?;
    Canary::run(&mut *engine, &opened.sample_text())
}

pub(crate) struct Opened {
    /// Of a bundle, the vocabulary alone.
    model: Model,
    bundle: Option<Bundle>,
    defaults: Defaults,
    draft_model: Option<Model>,
}

impl Opened {
    /// Reads no weights.
    pub(crate) fn to_prepare(path: &Path) -> Result<Self, EngineError> {
        if store::is_draft_head(path) {
            return Err(EngineError::DraftHead);
        }
        Self::open(path, |path| Model::describe(path, false))
    }

    pub(crate) fn to_generate(spec: &EngineSpec) -> Result<Self, EngineError> {
        let draft = spec.draft_model.as_ref();
        let has_own_head = draft.is_some_and(|draft| draft.path.is_none());
        let opened = Self::open(&spec.path, |path| Model::load(path, &spec.lane, has_own_head))?;
        let load = |draft: &DraftModel| {
            Some(Model::load(draft.path.as_ref()?, &spec.lane, draft.kind == DraftKind::Mtp))
        };
        Ok(Self { draft_model: draft.and_then(load).transpose().map_err(EngineError::DraftModel)?, ..opened })
    }

    fn open(
        path: &Path,
        open_gguf: impl Fn(&Path) -> Result<Model, LlamaError>,
    ) -> Result<Self, EngineError> {
        if store::runtime_of(path) == Runtime::LlamaCpp {
            return Ok(Self {
                model: open_gguf(path)?,
                bundle: None,
                defaults: Defaults::of_gguf(path),
                draft_model: None,
            });
        }
        let bundle = Bundle::open(path)?;
        Ok(Self {
            model: Model::vocabulary(&crate::worker::fetch::vocabulary_gguf(&bundle)?)?,
            defaults: bundle.defaults(),
            bundle: Some(bundle),
            draft_model: None,
        })
    }

    /// Its vocabulary and chat template.
    pub(crate) fn model(&self) -> &Model {
        &self.model
    }

    /// Tokens of ordinary text.
    pub(crate) fn sample_text(&self) -> Vec<Token> {
        self.vocabulary().tokenize(canary::TEXT)
    }

    pub(crate) fn end_tokens(&self) -> Vec<Token> {
        self.vocabulary().end_tokens().into()
    }

    fn vocabulary(&self) -> Vocabulary<'_> {
        Vocabulary::new(&self.model, &self.defaults.end_tokens)
    }

    /// Works out how large its engine will be, without allocating any of it. A model whose
    /// `projector` is unusable, or does not fit beside it, still serves text.
    pub(crate) fn inspect(
        &self,
        projector: Option<&Path>,
        settings: &WorkerSettings,
    ) -> Result<ModelInfo, EngineError> {
        let (mut slots, mut projection) = (settings.parallel, None);
        let (context, memory) = match (&self.bundle, self.pooling(), projector) {
            (Some(bundle), ..) => {
                slots = qairt::SLOTS;
                qairt::size(bundle, settings)?
            }
            _ if self.model.is_unsupported() => return Err(EngineError::Unsupported),
            (_, Some(pooling), _) => embedding::size(&self.model, pooling, settings)?,
            (_, _, None) => llama::size(&self.model, 0, settings)?,
            (_, _, Some(path)) => {
                let together = self.size_with(path, settings);
                let size = together
                    .as_ref()
                    .map(|(size, _)| *size)
                    .or_else(|_| llama::size(&self.model, 0, settings))?;
                projection = Some(
                    together
                        .map(|(_, projection)| projection)
                        .map_err(|error| format!("{}: {error}", path.display())),
                );
                size
            }
        };
        // A vocabulary has no layers to ask about.
        let shape = self
            .bundle
            .is_none()
            .then(|| (self.model.n_layer() + 1, self.model.n_embd() as u64, self.model.n_head().into()));
        let (layers, width, heads) = shape.unwrap_or_default();
        let vocabulary = self.model.vocab();
        let can_save = self.bundle.is_none() && self.pooling().is_none();
        let cache_memory = if can_save { fit::cache_memory(memory, settings) } else { 0 };
        Ok(ModelInfo {
            context,
            slots,
            memory: memory + cache_memory,
            cache_memory,
            layers,
            width,
            heads,
            vocabulary_size: vocabulary.n_tokens(),
            quantisation: self.bundle.is_none().then(|| self.model.quantisation()),
            step_bytes: self.bundle.as_ref().map_or_else(|| self.model.step_bytes(), Bundle::bytes),
            prefill_width: self.bundle.as_ref().map(|bundle| bundle.size() - bundle.context()),
            bos: vocabulary.should_add_bos().then(|| vocabulary.bos().0),
            has_template: self.model.chat_template(None).is_ok(),
            sampling: self.defaults.sampling,
            unsupported_samplers: self.defaults.unsupported.iter().map(|&name| name.into()).collect(),
            kind: match self.pooling() {
                Some(_) => ModelKind::Embedder { dimensions: self.model.dimensions() },
                None => ModelKind::Decoder,
            },
            projection,
            llama_cpp_version: crate::worker::llama::version(),
        })
    }

    fn size_with(
        &self,
        projector: &Path,
        settings: &WorkerSettings,
    ) -> Result<((usize, u64), Projection), EngineError> {
        let Footprint { projection, bytes } =
            Footprint::measure(projector, settings.image_pixels, settings.encodes_on_cpu)?;
        // This finds a projector that is another model's.
        Projector::describe(&self.model, &projection)?;
        Ok((llama::size(&self.model, bytes, settings)?, projection))
    }

    /// `None` for a model that generates text.
    pub(crate) fn pooling(&self) -> Option<Pooling> {
        self.bundle.is_none().then(|| self.model.pooling()).flatten()
    }

    /// The engine, which must agree with the [`reference`] if it is given one.
    pub(crate) fn engine(
        &self,
        spec: &EngineSpec,
        reference: Option<Canary>,
    ) -> Result<(Box<dyn Engine + '_>, Option<Check>), EngineError> {
        let mut engine: Box<dyn Engine> = match (&self.bundle, self.pooling()) {
            (Some(bundle), _) => {
                Box::new(qairt::QairtEngine::new(bundle, &self.model, self.vocabulary(), spec)?)
            }
            (None, Some(pooling)) => Box::new(EmbeddingEngine::new(&self.model, pooling, spec)?),
            (None, None) => {
                Box::new(LlamaEngine::new(&self.model, self.vocabulary(), self.draft_model.as_ref(), spec)?)
            }
        };
        let check = |reference| {
            // Of layers that were left to the CPU on purpose, a device may say that it cannot reach them.
            let fallbacks = if spec.lane.layers.is_none() { engine.fallbacks()? } else { Vec::new() };
            let deviation = Canary::run(&mut *engine, &self.sample_text())?.compare(&reference)?;
            Ok::<_, EngineError>(Check { deviation, fallbacks })
        };
        let check = reference.map(check).transpose()?;
        Ok((engine, check))
    }
}
