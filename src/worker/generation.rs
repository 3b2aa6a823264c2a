//! One job's reply: its sampler, its text, its clock, and when it ends.

use std::time::Instant;

use super::{sampler::Sampler, text::TextStream};
use crate::{
    engine::{Engine, EngineError},
    protocol::{Completion, FinishReason, Job, Token},
};

pub(super) struct Generation {
    sampler: Sampler,
    text: TextStream,
    max_tokens: usize,
    ignore_eos: bool,
    prompt_tokens: usize,
    cached_tokens: usize,
    generated_tokens: usize,
    started: Instant,
    first_token: Option<Instant>,
}

pub(super) struct Advance {
    pub token: Token,
    pub text: String,
    pub completion: Option<Completion>,
}

impl Generation {
    pub(super) fn start(job: Job, cached_tokens: usize, now: Instant) -> Self {
        Self {
            sampler: Sampler::new(job.sampling, &job.prompt),
            text: TextStream::new(job.stop),
            max_tokens: job.max_tokens,
            ignore_eos: job.ignore_eos,
            prompt_tokens: job.prompt.len(),
            cached_tokens,
            generated_tokens: 0,
            started: now,
            first_token: None,
        }
    }

    pub(super) fn cached_tokens(&self) -> usize {
        self.cached_tokens
    }

    /// Samples the next token from the engine's `output`th logits.
    pub(super) fn advance(
        &mut self,
        engine: &mut (impl Engine + ?Sized),
        output: usize,
        clock: impl Fn() -> Instant,
    ) -> Result<Advance, EngineError> {
        let banned = if self.ignore_eos { engine.end_tokens().to_vec() } else { Vec::new() };
        let logits = engine.logits(output);
        for token in banned {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        let token = self.sampler.sample(logits).ok_or(EngineError::BadLogits)?;
        let now = clock();
        let first_token = *self.first_token.get_or_insert(now);
        self.generated_tokens += 1;

        let (piece, end) = if engine.end_tokens().contains(&token) {
            (Vec::new(), Some(FinishReason::EndOfText))
        } else {
            (engine.piece(token), (self.generated_tokens == self.max_tokens).then_some(FinishReason::Length))
        };
        let released = self.text.push(&piece, end.is_some());
        let completion =
            released.stopped.then_some(FinishReason::StopString).or(end).map(|reason| Completion {
                reason,
                prompt_tokens: self.prompt_tokens,
                cached_tokens: self.cached_tokens,
                generated_tokens: self.generated_tokens,
                prefill: first_token - self.started,
                decode: now - first_token,
            });
        Ok(Advance { token, text: released.text, completion })
    }
}
