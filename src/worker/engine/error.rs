//! Why an engine cannot load or go on.

use super::fit::TooLarge;
use crate::{
    shared::{job::NOT_NUMBERS, store::StoreError},
    worker::{genie::GenieError, llama::LlamaError},
};

/// After an error the cache is in an unknown state, and the engine must not be used again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EngineError {
    #[error(transparent)]
    Llama(#[from] LlamaError),
    #[error(transparent)]
    Genie(#[from] GenieError),
    #[error(transparent)]
    Bundle(#[from] StoreError),
    #[error("{binaries}: {error}")]
    Unopened { binaries: String, error: GenieError },
    #[error("the bundle {cause}. {remedy}")]
    OtherQairt { cause: String, remedy: &'static str },
    #[error(transparent)]
    Snapshot(std::io::Error),
    #[error("the device failed its canary: {0}")]
    FailedCanary(String),
    #[error("this runtime cannot move a sequence")]
    CannotMove,
    #[error("it is not a saved sequence")]
    NotASequence,
    #[error(transparent)]
    TooLarge(#[from] TooLarge),
    #[error("it is an encoder-decoder model, which is not supported")]
    Unsupported,
    #[error(
        "it is a draft head, which cannot run alone; name it as the --draft-model of the model that it is for"
    )]
    DraftHead,
    #[error("it is a LoRA adapter, which cannot run alone; give it with --lora to the model that it is for")]
    LoneAdapter,
    #[error("the adapter {}: {cause:#}", path.display())]
    Adapter { path: std::path::PathBuf, cause: anyhow::Error },
    #[error("the encoder of images and sounds: {0:#}")]
    Projector(anyhow::Error),
    #[error("the draft model: {0}")]
    DraftModel(LlamaError),
    #[error("this engine has no projector")]
    NoProjector,
    #[error("{NOT_NUMBERS}")]
    BadLogits,
}
