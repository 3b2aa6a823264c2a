//! Reads out of a row of logits what a job wants to know of it.

use super::sampler::highest;
use crate::{
    engine::Engine,
    protocol::{Logprobs, Readout, Token, Wants},
};

/// OpenAI's figure for a token that is all but impossible. JSON has no infinity.
const IMPOSSIBLE: f32 = -9999.0;

/// `next` is the token that follows these logits, unless the reply ends there.
pub(super) fn of(
    wants: &Wants,
    logits: &[f32],
    next: Option<Token>,
    engine: &(impl Engine + ?Sized),
) -> Option<Readout> {
    match *wants {
        Wants::TextAlone | Wants::Embeddings { .. } => None,
        Wants::Logits { top: 0, .. } => Some(Readout::Logits { tokens: Vec::new(), logits: logits.into() }),
        Wants::Logits { top, .. } => {
            let (tokens, logits) = highest(logits, top).into_iter().unzip();
            Some(Readout::Logits { tokens, logits })
        }
        Wants::Logprobs { top, .. } => {
            let (next, peak) = (next?, logits.iter().copied().fold(f32::MIN, f32::max));
            let total: f64 = logits.iter().map(|logit| f64::from((logit - peak).exp())).sum();
            let logprob = |logit: f32| (logit - peak - total.ln() as f32).max(IMPOSSIBLE);
            let top = highest(logits, top)
                .into_iter()
                .map(|(token, logit)| (engine.spelling(token), logprob(logit)));
            Some(Readout::Logprobs(Logprobs {
                bytes: engine.spelling(next),
                logprob: Some(logprob(logits[next as usize])),
                top: top.collect(),
            }))
        }
    }
}

pub(super) fn unpredicted(token: Token, engine: &(impl Engine + ?Sized)) -> Readout {
    Readout::Logprobs(Logprobs { bytes: engine.spelling(token), logprob: None, top: Vec::new() })
}
