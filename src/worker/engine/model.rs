//! A model's file, opened for the runtime that it is for: its vocabulary, its size, and its engine.

use std::path::Path;

use super::{
    canary,
    encoder::{self, Encoder},
    error::EngineError,
    fit,
    llama_cpp::{self, LlamaDecoder},
    loaded_engine::LoadedEngine,
    npu_power::NpuPower,
    qairt::{self, QairtDecoder},
    vocabulary::{GgufVocabulary, Vocabulary},
};
use crate::{
    shared::{
        config::WorkerSettings,
        device::Runtime,
        ipc::{EngineSpec, ModelInfo, ModelKind},
        job::{DraftKind, Projection, Token},
        store::{self, Bundle, Defaults, Kind},
    },
    worker::{
        fetch,
        llama::{self, Footprint, GgufModel, LlamaError, Pooling, Projector},
    },
};

pub(crate) struct LoadedModel {
    /// For a bundle, this has only the vocabulary.
    model: GgufModel,
    bundle: Option<Bundle>,
    defaults: Defaults,
    draft_model: Option<GgufModel>,
}

impl LoadedModel {
    /// Reads the vocabulary and the shapes of the tensors.
    pub(crate) fn without_weights(path: &Path) -> Result<Self, EngineError> {
        if store::is_draft_head(path) {
            return Err(EngineError::DraftHead);
        }
        if store::peft::is_adapter(path) || Kind::of_gguf(path) == Some(Kind::Adapter) {
            return Err(EngineError::LoneAdapter);
        }
        Self::open(path, |path| GgufModel::describe(path, false))
    }

    /// Maps the weights, for a few steps on the CPU.
    pub(super) fn for_reference(path: &Path) -> Result<Self, EngineError> {
        Self::open(path, GgufModel::map)
    }

    /// Reads the weights onto the spec's devices, and those of any draft model.
    pub(super) fn for_engine(spec: &EngineSpec) -> Result<Self, EngineError> {
        let has_own_head = spec.draft_model.as_ref().is_some_and(|draft| draft.path.is_none());
        let mut model = Self::open(&spec.path, |path| match &spec.packed_copies {
            Some(copies) => GgufModel::load_packed(path, copies, has_own_head),
            None => GgufModel::load(path, &spec.lane, has_own_head),
        })?;
        if let Some(draft) = &spec.draft_model
            && let Some(path) = &draft.path
        {
            let loaded = GgufModel::load(path, &spec.lane, draft.kind == DraftKind::Mtp);
            model.draft_model = Some(loaded.map_err(EngineError::DraftModel)?);
        }
        Ok(model)
    }

    fn open(
        path: &Path,
        open_gguf: impl Fn(&Path) -> Result<GgufModel, LlamaError>,
    ) -> Result<Self, EngineError> {
        if store::runtime_of(path) == Runtime::LlamaCpp {
            return Ok(Self {
                model: open_gguf(path)?,
                bundle: None,
                defaults: store::defaults_of_gguf(path),
                draft_model: None,
            });
        }
        let bundle = Bundle::open(path)?;
        Ok(Self {
            model: GgufModel::vocabulary(&fetch::vocabulary_gguf(&bundle)?)?,
            defaults: bundle.defaults(),
            bundle: Some(bundle),
            draft_model: None,
        })
    }

    /// What llama.cpp has of it, which includes the vocabulary and the chat template.
    pub(crate) fn gguf(&self) -> &GgufModel {
        &self.model
    }

    pub(crate) fn bundle(&self) -> Option<&Bundle> {
        self.bundle.as_ref()
    }

    /// Tokens of ordinary text.
    pub(super) fn sample_text(&self) -> Vec<Token> {
        self.vocabulary().tokenize(canary::TEXT)
    }

    pub(crate) fn end_tokens(&self) -> Vec<Token> {
        self.vocabulary().end_tokens().into()
    }

    pub(crate) fn vocabulary(&self) -> GgufVocabulary<'_> {
        GgufVocabulary::new(&self.model, &self.defaults.end_tokens)
    }

    /// Works out how large its engine will be, without allocating any of it. A model whose
    /// `projector` is unusable, or does not fit beside it, still serves text.
    pub(crate) fn inspect(
        &self,
        projector: Option<&Path>,
        settings: &WorkerSettings,
    ) -> Result<ModelInfo, EngineError> {
        let mut slots = settings.parallel;
        let mut projection = None;
        let (context, memory) = match (&self.bundle, self.pooling(), projector) {
            (Some(bundle), ..) => {
                slots = qairt::SLOTS;
                projection = bundle.vision.as_ref().map(|vision| {
                    let tokens = vision.as_ref().map_err(String::clone)?.format.tokens();
                    Ok(Projection {
                        path: bundle.dir.clone(),
                        max_pixels: settings.image_pixels,
                        max_tokens: tokens as u32,
                    })
                });
                qairt::size(bundle, settings)?
            }
            _ if self.model.is_unsupported() => return Err(EngineError::Unsupported),
            (_, Some(pooling), _) => encoder::size(&self.model, pooling, settings)?,
            (_, _, None) => llama_cpp::size(&self.model, 0, settings)?,
            (_, _, Some(path)) => match self.size_with(path, settings) {
                Ok((size, usable)) => {
                    projection = Some(Ok(usable));
                    size
                }
                Err(error) => {
                    projection = Some(Err(format!("{}: {error}", path.display())));
                    llama_cpp::size(&self.model, 0, settings)?
                }
            },
        };
        // A vocabulary has no layers to ask about.
        let shape = self
            .bundle
            .is_none()
            .then(|| (self.model.n_layer() + 1, self.model.n_embd() as u64, self.model.n_head().into()));
        let (layers, width, heads) = shape.unwrap_or_default();
        let vocabulary = self.model.vocab();
        let can_save = self.bundle.as_ref().map_or_else(|| self.pooling().is_none(), qairt::can_save);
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
            prefill_width: self.bundle.as_ref().map(|bundle| bundle.graphs.prefill_width),
            window: self
                .bundle
                .as_ref()
                .filter(|bundle| qairt::slides(bundle, settings))
                .map(Bundle::context),
            bos: vocabulary.should_add_bos().then(|| vocabulary.bos().0),
            has_template: settings.chat_template.is_some() || self.model.chat_template(None).is_ok(),
            prompting: Default::default(),
            sampling: self.defaults.sampling,
            unsupported_samplers: self.defaults.unsupported.iter().map(|&name| name.into()).collect(),
            kind: match (self.pooling(), self.model.score()) {
                (None, _) => ModelKind::Decoder,
                (Some(_), None) => ModelKind::Embedder { dimensions: self.model.dimensions() },
                (Some(_), Some(score)) => ModelKind::Reranker(score),
            },
            projection,
            runtime: if self.bundle().is_some() { Runtime::Qairt } else { Runtime::LlamaCpp },
            llama_cpp_version: llama::version(),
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
        Ok((llama_cpp::size(&self.model, bytes, settings)?, projection))
    }

    /// `None` for a model that generates text.
    fn pooling(&self) -> Option<Pooling> {
        self.bundle.is_none().then(|| self.model.pooling()).flatten()
    }

    pub(super) fn engine(&self, spec: &EngineSpec) -> Result<LoadedEngine<'_>, EngineError> {
        let model = &self.model;
        Ok(match (&self.bundle, self.pooling()) {
            (Some(bundle), _) => {
                LoadedEngine::Qairt(QairtDecoder::new(bundle, model, self.vocabulary(), spec)?.into())
            }
            (None, Some(pooling)) => {
                // Its jobs have no mode of their own, so the model's is set once.
                NpuPower::new(spec);
                LoadedEngine::Encoder(Encoder::new(model, pooling, spec)?.into())
            }
            (None, None) => LoadedEngine::LlamaCpp(
                LlamaDecoder::new(model, self.vocabulary(), self.draft_model.as_ref(), spec)?.into(),
            ),
        })
    }
}
