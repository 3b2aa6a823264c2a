//! Turns a row of logits into the numbers that a job asked for: log-probabilities, or the logits themselves.

use super::sampler::highest;
use crate::{
    shared::job::{Logprobs, Output, OutputRequest, Token},
    worker::engine::Vocabulary,
};

/// OpenAI's figure for a token that is all but impossible. JSON has no infinity.
const IMPOSSIBLE: f32 = -9999.0;

/// `next` is the token that follows these logits, unless the reply ends there.
pub(super) fn of(
    outputs: &OutputRequest,
    logits: &[f32],
    next: Option<Token>,
    vocabulary: &dyn Vocabulary,
) -> Option<Output> {
    match *outputs {
        OutputRequest::Text => None,
        OutputRequest::Logits { top: 0, .. } => {
            Some(Output::Logits { tokens: Vec::new(), logits: logits.into() })
        }
        OutputRequest::Logits { top, .. } => {
            let (tokens, logits) = highest(logits, top).into_iter().unzip();
            Some(Output::Logits { tokens, logits })
        }
        OutputRequest::Logprobs { top, .. } => {
            let next = next?;
            let peak = logits.iter().copied().fold(f32::MIN, f32::max);
            let total: f64 = logits.iter().map(|logit| f64::from((logit - peak).exp())).sum();
            let logprob = |logit: f32| (logit - peak - total.ln() as f32).max(IMPOSSIBLE);
            let top = highest(logits, top)
                .into_iter()
                .map(|(token, logit)| (vocabulary.spelling(token), logprob(logit)));
            Some(Output::Logprobs(Logprobs {
                bytes: vocabulary.spelling(next),
                logprob: Some(logprob(logits[next as usize])),
                top: top.collect(),
            }))
        }
    }
}

/// The output for a prompt's first token, which has no logits before it.
pub(super) fn unpredicted(token: Token, vocabulary: &dyn Vocabulary) -> Output {
    Output::Logprobs(Logprobs { bytes: vocabulary.spelling(token), logprob: None, top: Vec::new() })
}
