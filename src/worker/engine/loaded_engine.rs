//! An engine of any kind, and the trial runs that check and measure it before it serves.

use std::time::Instant;

use super::{
    decoder::{CacheEdit, Chunk, Decoder},
    encoder::Encoder,
    error::EngineError,
    llama_cpp::LlamaDecoder,
    qairt::QairtDecoder,
};
use crate::shared::job::Token;

pub(crate) enum LoadedEngine<'model> {
    LlamaCpp(Box<LlamaDecoder<'model>>),
    Qairt(Box<QairtDecoder<'model>>),
    Encoder(Box<Encoder<'model>>),
}

impl<'model> LoadedEngine<'model> {
    /// The operations that ggml's accelerators leave to the CPU.
    pub(super) fn fallbacks(&mut self) -> Result<Vec<String>, EngineError> {
        match self {
            Self::LlamaCpp(decoder) => decoder.fallbacks(),
            Self::Encoder(encoder) => encoder.fallbacks(),
            Self::Qairt(_) => Ok(Vec::new()),
        }
    }

    pub(super) fn trial<'a>(&'a mut self, text: &'a [Token]) -> Trial<'a, 'model> {
        Trial { engine: self, text, length: 0 }
    }
}

/// Feeds an engine a text, which repeats as often as it must. A decoder keeps the tokens in its first
/// slot, and an encoder takes each part as a text of its own.
pub(super) struct Trial<'a, 'model> {
    engine: &'a mut LoadedEngine<'model>,
    text: &'a [Token],
    /// The tokens since it was last cleared.
    pub length: usize,
}

impl Trial<'_, '_> {
    /// Evaluates the next `count` tokens. Gives the logits after them, or their vector.
    pub(super) fn evaluate(&mut self, count: usize) -> Result<Vec<f32>, EngineError> {
        let position = self.length;
        let tokens = self.text.iter().copied().cycle().skip(position).take(count).collect();
        self.length += count;
        let decoder: &mut dyn Decoder = match self.engine {
            LoadedEngine::LlamaCpp(decoder) => &mut **decoder,
            LoadedEngine::Qairt(decoder) => &mut **decoder,
            LoadedEngine::Encoder(encoder) => return Ok(encoder.encode(&[tokens])?.concat()),
        };
        decoder.evaluate(&[Chunk::new(0, position, tokens)])?;
        Ok(decoder.logits(0).to_vec())
    }

    /// Evaluates the next `count` tokens, and gives the seconds that it took.
    pub(super) fn time(&mut self, count: usize) -> Result<f64, EngineError> {
        let began = Instant::now();
        self.evaluate(count)?;
        Ok(began.elapsed().as_secs_f64())
    }

    /// Empties the engine's cache, as it must be before it serves.
    pub(super) fn clear(&mut self) -> Result<(), EngineError> {
        self.length = 0;
        self.decoder().map_or(Ok(()), |decoder| decoder.edit(CacheEdit::Truncate { slot: 0, length: 0 }))
    }

    pub(super) fn decoder(&mut self) -> Option<&mut dyn Decoder> {
        match self.engine {
            LoadedEngine::LlamaCpp(decoder) => Some(&mut **decoder),
            LoadedEngine::Qairt(decoder) => Some(&mut **decoder),
            LoadedEngine::Encoder(_) => None,
        }
    }
}
