//! What a worker needs of a runtime: a cache of token sequences, and the logits that follow them.

mod canary;
mod drafting;
mod embedding;
mod encoder;
#[cfg(test)]
pub(crate) mod fake;
mod fit;
mod llama;
mod opened;
mod positions;
mod qairt;
mod race;
mod segments;
mod vocabulary;

pub use self::race::kernel_table;
use std::time::Duration;

pub(crate) use self::{
    drafting::pair,
    opened::{Opened, reference},
    race::select_kernels,
    segments::{Segmented, join as join_segments},
};
use crate::shared::job::{Attachment, Span, Token};

/// What a worker takes besides its runtime's buffers: code, vocabulary, graphs and logits.
const WORKER_OVERHEAD: u64 = 96 << 20;

/// A place for one sequence in an engine's cache, below [`Limits::slots`].
pub(crate) type Slot = usize;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    /// The tokens that all slots together can hold.
    pub cells: usize,
    pub slots: usize,
    /// The most tokens in one step. At least `slots`.
    pub batch: usize,
    /// The logits that a step can give beyond one for each slot.
    pub spare_outputs: usize,
    pub reuse: Reuse,
    /// If so, a step has at most one chunk with a draft, and that chunk is undone whole or not at all.
    pub is_recurrent: bool,
}

/// What of a slot's tokens can serve another prompt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    /// A slot can be cut to any length, and shared.
    AnyPrefix,
    /// A slot can only grow, be shared whole, or be emptied.
    Whole,
    /// A slot can only grow or be emptied, and a prompt must go on with this token and at least one more.
    WholeBefore(Token),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum CacheEdit {
    Truncate {
        slot: Slot,
        length: usize,
    },
    /// Gives the empty slot `to` the first `length` tokens of `from`.
    Share {
        from: Slot,
        to: Slot,
        length: usize,
    },
    /// Cuts a slot back into its chunk of the last step, which had a draft. Any [`Reuse`] allows it.
    Undo {
        slot: Slot,
        length: usize,
    },
}

/// Tokens to append to a slot that holds `position` tokens.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Chunk {
    pub slot: Slot,
    pub position: usize,
    pub tokens: Vec<Token>,
    /// The logits after this many of the last tokens are wanted.
    pub outputs: usize,
    /// Whether it ends with tokens that may be undone.
    pub has_draft: bool,
}

impl Chunk {
    /// It wants the logits after its last token.
    pub(crate) fn new(slot: Slot, position: usize, tokens: Vec<Token>) -> Self {
        Self { slot, position, tokens, outputs: 1, has_draft: false }
    }
}

/// Asks a draft model for up to `count` tokens after these, of which the slot holds all but the last.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DraftRequest<'a> {
    pub slot: Slot,
    pub tokens: &'a [Token],
    pub count: usize,
    pub least_probability: f32,
}

/// After an error the cache is in an unknown state, and the engine must not be used again.
#[derive(Debug, thiserror::Error)]
pub(crate) enum EngineError {
    #[error(transparent)]
    Llama(#[from] crate::worker::llama::LlamaError),
    #[error(transparent)]
    Genie(#[from] crate::worker::genie::GenieError),
    #[error(transparent)]
    Bundle(#[from] crate::shared::store::StoreError),
    #[error("{binaries}: {error}")]
    Unopened { binaries: String, error: crate::worker::genie::GenieError },
    #[error("the device failed its canary: {0}")]
    FailedCanary(String),
    #[error("this runtime cannot move a sequence")]
    CannotMove,
    #[error("it is not a saved sequence")]
    NotASequence,
    #[error(transparent)]
    TooLarge(#[from] fit::TooLarge),
    #[error("it is a reranker or an encoder-decoder model, and neither kind is supported")]
    Unsupported,
    #[error(
        "it is a draft head, which cannot run alone; name it as the --draft-model of the model that it is for"
    )]
    DraftHead,
    #[error("an attachment {0:#}")]
    Media(anyhow::Error),
    #[error("the draft model: {0}")]
    DraftModel(crate::worker::llama::LlamaError),
    #[error("this engine has no projector")]
    NoProjector,
    #[error("the model's logits are not numbers: its weights are damaged, or it is in F16 and needs BF16")]
    BadLogits,
}

pub(crate) trait Engine {
    fn limits(&self) -> Limits;

    fn edit(&mut self, edit: CacheEdit) -> Result<(), EngineError>;

    /// Evaluates the chunks as one batch, and returns when the result is ready.
    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError>;

    /// The `output`th of the logits that the last batch wanted.
    fn logits(&mut self, output: usize) -> &mut [f32];

    /// The bytes that a token adds to a reply. They need not be whole characters.
    fn piece(&self, token: Token) -> Vec<u8>;

    /// The same, but a control token has its text too.
    fn spelling(&self, token: Token) -> Vec<u8> {
        self.piece(token)
    }

    /// The tokens with which the model ends a reply.
    fn end_tokens(&self) -> &[Token];

    /// The tokens that the model's file says are never to be sampled.
    fn suppressed_tokens(&self) -> &[Token] {
        &[]
    }

    /// Encodes a span of the attachment, and appends it to a slot that holds the tokens before it.
    /// Gives the time that the encoder took.
    fn perceive(
        &mut self,
        _slot: Slot,
        _span: &Span,
        _attachment: &Attachment,
    ) -> Result<Duration, EngineError> {
        Err(EngineError::NoProjector)
    }

    /// How many of its threads compute a step of one token.
    fn set_decode_threads(&mut self, _threads: usize) {}

    /// Lowers [`Limits::batch`], but not below the slots.
    fn limit_batch(&mut self, _tokens: usize) {}

    /// The operations that its accelerators leave to the CPU.
    fn fallbacks(&mut self) -> Result<Vec<String>, EngineError> {
        Ok(Vec::new())
    }

    /// Its draft model's guess for each request. `None` where it has yet to read the sequence.
    fn draft(&mut self, requests: &[DraftRequest]) -> Vec<Option<Vec<Token>>> {
        vec![None; requests.len()]
    }

    /// Whether a head follows the steps from here on, which costs time whether or not it drafts.
    fn set_drafting(&mut self, _is_on: bool) {}

    /// About the bytes that [`Self::save`] would give, and no fewer.
    fn saved_size(&mut self, _slot: Slot) -> usize {
        usize::MAX
    }

    /// A slot's sequence, for another engine of the same model. An error leaves the engine usable.
    fn save(&mut self, _slot: Slot) -> Result<Vec<u8>, EngineError> {
        Err(EngineError::CannotMove)
    }

    /// Gives an empty slot a saved sequence. After an error, empty the slot again.
    fn restore(&mut self, _slot: Slot, _state: &[u8]) -> Result<(), EngineError> {
        Err(EngineError::CannotMove)
    }
}
