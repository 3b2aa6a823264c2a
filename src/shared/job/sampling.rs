//! How a reply's tokens are drawn: as the request says, or else the model, or else llama-server.

use serde::{Deserialize, Serialize};

use super::Token;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sampling {
    /// 0 is greedy.
    pub temperature: f32,
    /// 0 keeps every token.
    pub top_k: usize,
    pub top_p: f32,
    pub min_p: f32,
    pub presence_penalty: f32,
    pub frequency_penalty: f32,
    pub repetition_penalty: f32,
    /// The last tokens of prompt and reply that `repetition_penalty` sees.
    pub repetition_window: usize,
    /// Added to the logits of these tokens, which are the model's.
    pub bias: Vec<(Token, f32)>,
    pub seed: Option<u64>,
    pub extra: ExtraSamplers,
}

/// The less usual samplers, as llama-server and OpenRouter define them. By default all are off.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ExtraSamplers {
    /// Keeps the tokens whose surprise is nearest to the expected one, until they have this probability.
    pub typical_p: Option<f32>,
    /// Keeps the logits that are within so many standard deviations of the highest.
    pub top_n_sigma: Option<f32>,
    /// A token with less than this share of the best one's squared probability is dropped.
    pub top_a: Option<f32>,
    /// XTC's chance and threshold. With that chance, all but the last of the tokens above the threshold are dropped.
    pub xtc: Option<(f32, f32)>,
    /// A range and an exponent. The temperature moves so far down for a sure choice, and up for an unsure one.
    pub dynamic_temperature: Option<(f32, f32)>,
    /// Mirostat's target surprise, in bits, and its learning rate. It replaces every sampler that drops tokens.
    pub mirostat: Option<(f32, f32)>,
    /// Penalises a token that would repeat an earlier sequence.
    pub dry: Option<Dry>,
}

/// The settings of the DRY sampler.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Dry {
    /// The penalty for going on with a repetition of `allowed_length` tokens.
    pub multiplier: f32,
    /// What each further token multiplies that penalty by.
    pub base: f32,
    /// A shorter repetition is free.
    pub allowed_length: usize,
    /// The last tokens of prompt and reply that are searched.
    pub window: usize,
    /// No repetition reaches across a token that holds one of these texts.
    pub breakers: Vec<String>,
}

impl Default for Sampling {
    fn default() -> Self {
        SamplingChoices::default().resolve()
    }
}

/// The settings that a request or a model's publisher chose.
/// Part of a stored format: see docs/reference/file-formats.md.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct SamplingChoices {
    /// From 0, which is greedy, to 100.
    pub temperature: Option<f32>,
    /// Only this many of the likeliest tokens are kept. 0 keeps every token.
    pub top_k: Option<usize>,
    /// Only the likeliest tokens that together have this probability are kept.
    pub top_p: Option<f32>,
    /// A token with less than this share of the best one's probability is dropped.
    pub min_p: Option<f32>,
    /// Lowers the logit of every token that is already in the reply.
    pub presence_penalty: Option<f32>,
    /// Lowers the logit of a token once for each time that it is in the reply.
    pub frequency_penalty: Option<f32>,
    /// Scales down the logits of recent tokens. 1 leaves them.
    pub repetition_penalty: Option<f32>,
    /// The last tokens of prompt and reply that `repetition_penalty` sees.
    pub repetition_window: Option<usize>,
}

impl SamplingChoices {
    /// Takes from `other` what these leave unset.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            temperature: self.temperature.or(other.temperature),
            top_k: self.top_k.or(other.top_k),
            top_p: self.top_p.or(other.top_p),
            min_p: self.min_p.or(other.min_p),
            presence_penalty: self.presence_penalty.or(other.presence_penalty),
            frequency_penalty: self.frequency_penalty.or(other.frequency_penalty),
            repetition_penalty: self.repetition_penalty.or(other.repetition_penalty),
            repetition_window: self.repetition_window.or(other.repetition_window),
        }
    }

    /// What is unset gets the default of GenieX and llama-server: small models ramble when nothing cuts the tail.
    pub(crate) fn resolve(self) -> Sampling {
        Sampling {
            temperature: self.temperature.unwrap_or(0.8),
            top_k: self.top_k.unwrap_or(40),
            top_p: self.top_p.unwrap_or(0.95),
            min_p: self.min_p.unwrap_or(0.05),
            presence_penalty: self.presence_penalty.unwrap_or(0.0),
            frequency_penalty: self.frequency_penalty.unwrap_or(0.0),
            repetition_penalty: self.repetition_penalty.unwrap_or(1.0),
            repetition_window: self.repetition_window.unwrap_or(64),
            bias: Vec::new(),
            seed: None,
            extra: ExtraSamplers::default(),
        }
    }
}
