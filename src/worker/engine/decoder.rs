//! What generation needs of a runtime: a cache of token sequences, and the logits that follow them.

use std::{ops::Range, time::Duration};

use super::{error::EngineError, vocabulary::Vocabulary};
use crate::shared::job::{AdapterMix, GenerateJob, Scope, Signal, Span, Token};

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
    /// In a recurrent model a step has at most one chunk with a draft, and that chunk is undone whole or
    /// not at all.
    pub is_recurrent: bool,
    /// Whether an image can be encoded only in a sequence that begins anew, so that a cached prefix is of
    /// use only if it has all of a prompt's images.
    pub encodes_from_start: bool,
    /// Whether a token's logits depend on the rest of its batch, unless the engine is [told](Decoder::set_exact)
    /// to take more time.
    pub has_exact_mode: bool,
}

/// What of a slot's tokens can serve another prompt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    /// A slot can be cut to any length, and shared.
    AnyPrefix,
    /// A slot can only grow, be shared whole, or be emptied.
    Whole,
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
    /// Whether only the highest of each row of its logits has to be exact.
    pub is_greedy: bool,
}

impl Chunk {
    /// A chunk that asks for the logits after its last token.
    pub(crate) fn new(slot: Slot, position: usize, tokens: Vec<Token>) -> Self {
        Self { slot, position, tokens, outputs: 1, has_draft: false, is_greedy: false }
    }
}

/// Asks a draft model for up to `count` tokens after these, of which the slot holds all but the last.
#[derive(Debug, Clone, Copy)]
pub(crate) struct DraftRequest<'a> {
    pub slot: Slot,
    pub tokens: &'a [Token],
    pub count: usize,
    pub draft_p_min: f32,
}

/// An engine whose model generates text. What only some runtimes can do is in the traits that follow.
pub(crate) trait Decoder {
    fn limits(&self) -> Limits;

    fn vocabulary(&self) -> &dyn Vocabulary;

    /// Tells of a job that is about to have its first step.
    fn start(&mut self, _: &GenerateJob) {}

    /// For an engine that [has an exact mode](Limits::has_exact_mode): whether the next steps use it.
    fn set_exact(&mut self, _: bool) {}

    /// Has the next steps computed with these of its adapters.
    fn set_adapters(&mut self, _: &AdapterMix) {}

    /// The jobs that a job may share cached tokens with. With other adapters, the same tokens leave other state.
    fn scope(&self, job: &GenerateJob) -> Scope {
        job.scope
    }

    fn edit(&mut self, edit: CacheEdit) -> Result<(), EngineError>;

    /// Evaluates the chunks as one batch, and returns when the result is ready.
    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError>;

    /// The `output`th of the rows of logits that the last batch asked for. This does not use the device.
    fn logits(&mut self, output: usize) -> &mut [f32];

    /// Whether what one sequence has in the cache is never read for another. Otherwise it is read and
    /// multiplied by zero, so that one sequence's NaN spreads to all.
    fn keeps_sequences_apart(&self) -> bool {
        false
    }

    fn sequence_store(&mut self) -> Option<&mut dyn SequenceStore> {
        None
    }

    fn drafter(&mut self) -> Option<&mut dyn Drafter> {
        None
    }

    fn media_encoder(&mut self) -> Option<&mut dyn MediaEncoder> {
        None
    }
}

/// Copies a slot's sequence out of a decoder's cache, and back in.
pub(crate) trait SequenceStore {
    /// About the bytes that [`Self::save`] would give, and no fewer.
    fn saved_size(&mut self, slot: Slot) -> usize;

    /// A slot's sequence, for any engine of the same model. An error leaves the engine usable.
    fn save(&mut self, slot: Slot) -> Result<Vec<u8>, EngineError>;

    /// Gives an empty slot a saved sequence. After an error, empty the slot again.
    fn restore(&mut self, slot: Slot, state: &[u8]) -> Result<(), EngineError>;
}

/// Runs a decoder's draft model.
pub(crate) trait Drafter {
    /// Whether any job uses the draft model. A head then follows every step, which takes time.
    fn set_in_use(&mut self, is_in_use: bool);

    /// The draft for each request. `None` where the draft model has yet to read the sequence.
    fn draft(&mut self, requests: &[DraftRequest]) -> Vec<Option<Vec<Token>>>;
}

/// Puts images and sounds into a decoder's cache, one span at a time.
pub(crate) trait MediaEncoder {
    /// Begins to encode a span of the signal, for a slot that holds the tokens before it. Steps go on meanwhile.
    fn begin(&mut self, slot: Slot, span: &Span, signal: &Signal) -> Result<(), EngineError>;

    /// `None` while the span that was begun is still being encoded.
    fn poll(&mut self) -> Result<Option<Encoded>, EngineError>;

    /// Appends the next `part` of the encoded span's tokens to the slot. Gives any further time that encoding took.
    fn append(&mut self, slot: Slot, span: &Span, part: Range<usize>) -> Result<Duration, EngineError>;

    /// The logits after the span that was just appended, if that ended its prompt. Only one that was
    /// [encoded already](Signal::is_encoded) does, and only llama.cpp is given those.
    fn span_logits(&mut self) -> &mut [f32] {
        &mut []
    }

    /// Stops all work on the span that was begun, if there is one.
    fn abandon(&mut self);
}

/// A span that is ready to be appended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Encoded {
    pub time: Duration,
    /// Whether it can be appended in several parts.
    pub is_divisible: bool,
}
