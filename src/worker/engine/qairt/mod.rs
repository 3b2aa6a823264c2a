//! The decoder over Qualcomm's Genie, for bundles compiled for the NPU.
//!
//! Genie holds one sequence. Its own rewind is silently wrong in several cases, so the sequence
//! only ever grows or is emptied.

mod session;

use self::session::{Logits, Session};
use super::{
    decoder::{CacheEdit, Chunk, Decoder, Limits, Reuse},
    error::EngineError,
    fit::{self, WORKER_OVERHEAD},
    vocabulary::{GgufVocabulary, Vocabulary},
};
use crate::{
    shared::{config::WorkerSettings, ipc::EngineSpec, job::Token, os, store::Bundle},
    worker::{
        genie::{self, Genie},
        llama::GgufModel,
    },
};

pub(super) const SLOTS: usize = 1;

/// The context that the bundle gets, and the memory that it takes.
pub(super) fn size(bundle: &Bundle, settings: &WorkerSettings) -> Result<(usize, u64), EngineError> {
    // The cache is compiled into the bundle, so a smaller context saves nothing.
    let settings = WorkerSettings { nctx: Some(settings.nctx.unwrap_or(usize::MAX)), ..settings.clone() };
    fit::context(bundle.context(), &settings, |_| Ok(bundle.bytes() + WORKER_OVERHEAD))
}

pub(crate) struct QairtDecoder<'model> {
    session: Session,
    vocabulary: GgufVocabulary<'model>,
    /// The one end token that Genie is told of, and so the one that it puts between queries.
    separator: Token,
    context: usize,
    /// The tokens that Genie holds.
    held: Vec<Token>,
    logits: Vec<f32>,
}

impl<'model> QairtDecoder<'model> {
    pub(super) fn new(
        bundle: &Bundle,
        model: &'model GgufModel,
        vocabulary: GgufVocabulary<'model>,
        spec: &EngineSpec,
    ) -> Result<Self, EngineError> {
        let separator = model.vocab().eos().0;
        let config = bundle.dialog_config(genie::SAMPLER, separator);
        let session = Session::open(
            Genie::load(&os::genie_library(&os::program_dir()))?,
            config,
            bundle.size(),
            separator,
        )
        .map_err(|error| EngineError::Unopened { binaries: bundle.binaries(), error })?;
        let mut engine = Self {
            session,
            vocabulary,
            separator,
            context: spec.context,
            held: Vec::new(),
            logits: Vec::new(),
        };
        engine.canary()?;
        Ok(engine)
    }

    /// A bundle cannot run on the CPU, so there is nothing to compare it with. But an NPU that
    /// only looks ready gives logits that are not numbers, or that do not depend on the prompt.
    fn canary(&mut self) -> Result<(), EngineError> {
        let mut outputs = Vec::new();
        for prompt in ["The capital of France is", "One, two, three,"] {
            let tokens = self.vocabulary.tokenize(prompt);
            let logits = self.restart(&tokens)?.values;
            if logits.len() < self.vocabulary.size() || !logits.iter().all(|logit| logit.is_finite()) {
                return Err(EngineError::FailedCanary("it did not give a number for every token".into()));
            }
            outputs.push(logits);
        }
        self.session.reset()?;
        if outputs[0] == outputs[1] {
            Err(EngineError::FailedCanary("two prompts gave the same logits".into()))
        } else {
            Ok(())
        }
    }

    /// The logits after `tokens`, if Genie provably got there from what it held.
    fn extend(&mut self, tokens: &[Token]) -> Result<Option<Logits>, EngineError> {
        let expected = Some(self.held.len() + tokens.len());
        Ok(match *tokens {
            _ if self.held.is_empty() => self.session.query(tokens)?,
            [token] => self.session.answer(token)?,
            [first, ref rest @ ..] if first == self.separator => {
                self.session.query(rest)?.filter(|logits| logits.occupancy == expected)
            }
            _ => None,
        })
    }

    fn restart(&mut self, tokens: &[Token]) -> Result<Logits, EngineError> {
        self.session.reset()?;
        self.session.query(tokens)?.ok_or(EngineError::BadLogits)
    }
}

impl Decoder for QairtDecoder<'_> {
    fn limits(&self) -> Limits {
        // A prompt is one step: Genie would put an end token between its parts.
        Limits {
            cells: self.context,
            slots: SLOTS,
            batch: self.context,
            spare_outputs: 0,
            reuse: Reuse::WholeBefore(self.separator),
            is_recurrent: false,
        }
    }

    /// With one slot that cannot be rewound, every edit empties it.
    fn edit(&mut self, _: CacheEdit) -> Result<(), EngineError> {
        self.held.clear();
        Ok(self.session.reset()?)
    }

    fn evaluate(&mut self, chunks: &[Chunk]) -> Result<(), EngineError> {
        for Chunk { tokens, .. } in chunks {
            let extended = self.extend(tokens)?;
            self.held.extend(tokens);
            self.logits = match extended {
                Some(logits) => logits.values,
                None => {
                    tracing::warn!(
                        "Genie's context is not as expected, so the whole prompt is evaluated again"
                    );
                    self.restart(&self.held.clone())?.values
                }
            };
            self.logits.truncate(self.vocabulary.size());
        }
        Ok(())
    }

    fn logits(&mut self, _: usize) -> &mut [f32] {
        &mut self.logits
    }

    fn vocabulary(&self) -> &dyn Vocabulary {
        &self.vocabulary
    }
}
