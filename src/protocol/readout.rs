//! The numbers that a job can ask of a model, besides its text.

use serde::{Deserialize, Serialize};

use super::Token;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Wants {
    #[default]
    TextAlone,
    /// For each token of the reply but an end token. With `of_prompt`, first for each of the prompt.
    Logprobs { top: usize, of_prompt: bool },
    /// After the prompt's last token, or with `of_prompt` after each. A `top` of 0 is all of them.
    Logits { top: usize, of_prompt: bool },
    /// The prompt is several texts of these lengths. Each gets a vector, in order.
    Embeddings { lengths: Vec<usize> },
}

impl Wants {
    pub(crate) fn reads_prompt(&self) -> bool {
        matches!(self, Self::Logprobs { of_prompt: true, .. } | Self::Logits { of_prompt: true, .. })
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Readout {
    Logprobs(Logprobs),
    /// The highest first. With no tokens, every logit in the vocabulary's order.
    Logits {
        tokens: Vec<Token>,
        logits: Vec<f32>,
    },
    /// Not normalised.
    Embedding(Vec<f32>),
}

/// The model's own, before any bias, penalty, mask or temperature.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Logprobs {
    pub bytes: Vec<u8>,
    /// Nothing predicts a prompt's first token.
    pub logprob: Option<f32>,
    /// The likeliest tokens' bytes, the likeliest first.
    pub top: Vec<(Vec<u8>, f32)>,
}
