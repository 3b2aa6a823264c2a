//! The numbers that a job can ask of a model, besides its text.

use serde::{Deserialize, Serialize};

use super::Token;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum OutputRequest {
    #[default]
    Text,
    /// For each token of the reply but an end token. With `of_prompt`, first for each of the prompt.
    Logprobs { top: usize, of_prompt: bool },
    /// After the prompt's last token, or with `of_prompt` after each. A `top` of 0 is all of them.
    Logits { top: usize, of_prompt: bool },
}

impl OutputRequest {
    pub(crate) fn reads_prompt(&self) -> bool {
        matches!(self, Self::Logprobs { of_prompt: true, .. } | Self::Logits { of_prompt: true, .. })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Output {
    Logprobs(Logprobs),
    /// The highest first. With no tokens, every logit in the vocabulary's order.
    Logits {
        tokens: Vec<Token>,
        logits: Vec<f32>,
    },
    /// Not normalised.
    Embedding(Vec<f32>),
}

/// One token's log-probability. It is the model's own, before any bias, penalty, mask or temperature.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Logprobs {
    /// The token's bytes, which may be part of a character.
    pub bytes: Vec<u8>,
    /// `None` for a prompt's first token, which nothing predicts.
    pub logprob: Option<f32>,
    /// The likeliest tokens' bytes, the likeliest first.
    pub top: Vec<(Vec<u8>, f32)>,
}
