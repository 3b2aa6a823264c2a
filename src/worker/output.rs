//! Reads out of a row of logits what a job wants to know of it.

use super::{engine::Engine, sampler::highest};
use crate::shared::job::{Logprobs, Output, OutputRequest, Token};

/// OpenAI's figure for a token that is all but impossible. JSON has no infinity.
const IMPOSSIBLE: f32 = -9999.0;

/// `next` is the token that follows these logits, unless the reply ends there.
pub(super) fn of(
    outputs: &OutputRequest,
    logits: &[f32],
    next: Option<Token>,
    engine: &(impl Engine + ?Sized),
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
            let (next, peak) = (next?, logits.iter().copied().fold(f32::MIN, f32::max));
            let total: f64 = logits.iter().map(|logit| f64::from((logit - peak).exp())).sum();
            let logprob = |logit: f32| (logit - peak - total.ln() as f32).max(IMPOSSIBLE);
            let top = highest(logits, top)
                .into_iter()
                .map(|(token, logit)| (engine.spelling(token), logprob(logit)));
            Some(Output::Logprobs(Logprobs {
                bytes: engine.spelling(next),
                logprob: Some(logprob(logits[next as usize])),
                top: top.collect(),
            }))
        }
    }
}

pub(super) fn unpredicted(token: Token, engine: &(impl Engine + ?Sized)) -> Output {
    Output::Logprobs(Logprobs { bytes: engine.spelling(token), logprob: None, top: Vec::new() })
}
