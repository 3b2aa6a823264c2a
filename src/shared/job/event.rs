//! What an engine reports about a job, from its start to its end.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Acceptance, Output, Part, Tier};

/// What a user is told of results that are NaN.
pub(crate) const NOT_NUMBERS: &str =
    "the model's logits are not numbers: its weights are damaged, or it is in F16 and needs BF16";

/// A job gives one `Started`, a `Token` for each token sampled, then one `Finished`. A prefill stage
/// gives `Started` and `Saved`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Started,
    /// Its cached tokens were restored from this tier.
    Recalled(Tier),
    /// The text that this token releases: none while a character or a stop string is incomplete.
    Token(String),
    /// A piece of a reply with markup, whose tokens release no text themselves.
    Part(Part),
    /// Comes before the token that it is about.
    Output(Output),
    /// Ends a job that cannot be held to its format.
    Failed(String),
    /// Ends a job whose results are [not numbers](NOT_NUMBERS).
    NotNumbers,
    Finished(Completion),
    Saved {
        cached_tokens: usize,
        time: Duration,
    },
    /// Comes before a decode stage's first token.
    Restored {
        time: Duration,
    },
    /// Ends a stage whose sequence could not be saved or restored.
    NotMoved(String),
}

impl Event {
    pub(crate) fn is_last(&self) -> bool {
        matches!(
            self,
            Self::Finished(_) | Self::Failed(_) | Self::NotNumbers | Self::Saved { .. } | Self::NotMoved(_)
        )
    }
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FinishReason {
    /// The model ended it.
    EndOfText,
    /// The model ended its reply after one or more tool calls.
    ToolCalls,
    /// The stop string at this index matched.
    StopString(usize),
    /// It reached its token limit, or the end of the context.
    Length,
}

impl FinishReason {
    /// OpenAI's name for it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::EndOfText | Self::StopString(_) => "stop",
            Self::ToolCalls => "tool_calls",
            Self::Length => "length",
        }
    }
}

/// What an engine did for one job.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// Why it ended.
    pub reason: FinishReason,
    /// The whole prompt, `cached_tokens` included.
    pub prompt_tokens: usize,
    /// The tokens of the prompt that were found in the cache.
    pub cached_tokens: usize,
    /// The tokens of the reply, any end token included.
    pub generated_tokens: usize,
    /// The generated tokens up to the end of any reasoning.
    pub reasoning_tokens: usize,
    /// How its drafts fared.
    pub acceptance: Acceptance,
    /// From the start of the job to its first token.
    pub prefill: Duration,
    /// The part of `prefill` that encoding images and sounds took.
    pub encoding: Duration,
    /// From the first token to the last.
    pub decode: Duration,
}

impl Completion {
    /// Of a job that only evaluates its prompt.
    pub(crate) fn of_prefill(prompt_tokens: usize, cached_tokens: usize, prefill: Duration) -> Self {
        Self {
            reason: FinishReason::Length,
            prompt_tokens,
            cached_tokens,
            generated_tokens: 0,
            reasoning_tokens: 0,
            acceptance: Acceptance::default(),
            prefill,
            encoding: Duration::ZERO,
            decode: Duration::ZERO,
        }
    }

    pub(crate) fn prefilled_tokens(&self) -> usize {
        self.prompt_tokens - self.cached_tokens
    }

    /// The first token comes out of prefill, so it is no decode step.
    pub(crate) fn decode_steps(&self) -> usize {
        self.generated_tokens.saturating_sub(1)
    }

    /// Tokens a second.
    pub(crate) fn prefill_rate(&self) -> f64 {
        rate(self.prefilled_tokens(), self.prefill)
    }

    /// Whether its prefill rate says how fast the device is. A few tokens after a cached prompt do not:
    /// they take about as long as one, or as long as the cache took to restore.
    pub(crate) fn has_telling_prefill(&self) -> bool {
        const FEW: usize = 64;
        self.prefilled_tokens() >= FEW.min(self.cached_tokens)
    }

    /// Tokens a second; 0 for a reply of one token.
    pub(crate) fn decode_rate(&self) -> f64 {
        rate(self.decode_steps(), self.decode)
    }
}

/// Tokens a second; 0 if they took no time.
pub(crate) fn rate(tokens: usize, time: Duration) -> f64 {
    if time.is_zero() { 0.0 } else { tokens as f64 / time.as_secs_f64() }
}
