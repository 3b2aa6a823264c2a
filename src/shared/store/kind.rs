//! Tells what a model is for from its file's header, without opening it.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex},
    time::SystemTime,
};

use super::{header::Header, model::LocalModel, peft, role::Role};
use crate::shared::device::Runtime;

/// llama.cpp's number for the pooling that scores a text.
const RANK: u64 = 4;

/// Clients ask for the list of models often, and a header takes milliseconds to read.
static KNOWN: LazyLock<Mutex<HashMap<PathBuf, Known>>> = LazyLock::new(Mutex::default);

struct Known {
    edition: (u64, SystemTime),
    kind: Option<Kind>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Generator,
    Embedder,
    Reranker,
    /// A LoRA adapter.
    Adapter,
}

impl Kind {
    /// `None` for a file that cannot be read, and for one that only helps a model, such as a projector.
    pub(crate) fn of(model: &LocalModel) -> Option<Self> {
        if model.runtime() == Runtime::Qairt {
            return Some(Self::Generator);
        }
        if peft::is_adapter(&model.path) {
            return Some(Self::Adapter);
        }
        let known = || KNOWN.lock().expect("no panic under this lock");
        let edition = (model.size, model.modified);
        if let Some(known) = known().get(&model.path).filter(|known| known.edition == edition) {
            return known.kind;
        }
        let kind = Self::of_gguf(&model.path);
        known().insert(model.path.clone(), Known { edition, kind });
        kind
    }

    /// As the API and the command line give it. A file that cannot be read counts as one that generates.
    pub(crate) fn name(kind: Option<Self>, has_encoder: bool) -> &'static str {
        match kind {
            Some(Self::Embedder) => "embedding",
            Some(Self::Reranker) => "reranker",
            Some(Self::Adapter) => "adapter",
            Some(Self::Generator) | None if has_encoder => "vlm",
            Some(Self::Generator) | None => "llm",
        }
    }

    pub(crate) fn of_gguf(path: &Path) -> Option<Self> {
        let header = Header::read(path).ok()?;
        if header.values["general.type"] == "adapter" {
            return Some(Self::Adapter);
        }
        let pooling = header.setting("pooling_type").as_u64().unwrap_or(0);
        // Many rerankers name no pooling, and are known only by the layer that gives their score.
        let has_classifier = header.tensors.iter().any(|name| name.starts_with("cls."));
        let kind = if pooling == RANK || pooling == 0 && has_classifier {
            Self::Reranker
        } else if pooling > 0 || header.setting("attention.causal") == false {
            Self::Embedder
        } else {
            Self::Generator
        };
        (Role::of_header(&header) == Role::Model).then_some(kind)
    }
}
