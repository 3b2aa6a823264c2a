//! A validated unit of generation, and the events that it gives.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Acceptance, Form, Handover, Media, Part, Readout, Sampling, Scope, Speculation, Tier, Wants};

pub(crate) type Token = i32;

/// Ids rise in order of arrival, so they also order the queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct JobId(pub u64);

/// The prompt is not empty, `max_tokens` is at least 1, and together they fit the model's context.
/// An embedding model generates nothing, and each of its texts fits the context.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub prompt: Vec<Token>,
    pub max_tokens: usize,
    pub sampling: Sampling,
    pub stop: Vec<String>,
    pub ignore_eos: bool,
    pub form: Form,
    pub purpose: Purpose,
    /// A prompt that is read has none.
    pub media: Media,
    pub wants: Wants,
    pub scope: Scope,
    pub speculation: Option<Speculation>,
}

impl Job {
    /// A client's job, with free text, the default sampling and no speculation.
    pub(crate) fn new(prompt: Vec<Token>, max_tokens: usize) -> Self {
        Self {
            prompt,
            max_tokens,
            sampling: Sampling::default(),
            stop: Vec::new(),
            ignore_eos: false,
            form: Form::default(),
            purpose: Purpose::Answer,
            media: Media::default(),
            wants: Wants::TextAlone,
            scope: Scope::default(),
            speculation: None,
        }
    }

    /// Whether one engine can prefill it for another. The second evaluates the prompt's last token,
    /// so there must be an earlier one, and it gets nothing of the first but the cache's cells.
    pub(crate) fn can_be_split(&self) -> bool {
        let is_read = self.wants.reads_prompt() || matches!(self.wants, Wants::Embeddings { .. });
        self.prompt.len() > 1 && self.media.spans.is_empty() && !is_read && self.purpose.depth() == 0
    }
}

/// The part of a job that one engine does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Stage {
    Whole,
    /// Evaluates all of the prompt but its last token, and saves the sequence to this file, which exists.
    Prefill(Handover),
    /// Restores the sequence from this file, and goes on from there.
    Decode(Handover),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purpose {
    /// A client's request.
    Answer,
    /// A warm-up. It neither reads nor feeds the prompt cache, and stays out of the request metrics.
    Probe,
    /// The same, but it runs under a hold, and those of one engine begin to decode together.
    Bench {
        /// So many tokens of its prompt are evaluated before its clock starts, and count as cached.
        depth: usize,
    },
}

impl Purpose {
    pub(crate) fn is_bench(self) -> bool {
        matches!(self, Self::Bench { .. })
    }

    pub(crate) fn depth(self) -> usize {
        if let Self::Bench { depth } = self { depth } else { 0 }
    }
}

/// A job gives one `Started`, a `Token` for each token sampled, then one `Finished`. A prefill stage
/// gives `Started` and `Saved`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Event {
    Started,
    /// Its cached tokens were restored from this tier.
    Recalled(Tier),
    /// The text that this token releases: none while a character or a stop string is incomplete.
    Token(String),
    /// Of a reply with markup, whose tokens release no text themselves.
    Part(Part),
    /// Comes before the token that it is about.
    Readout(Readout),
    /// Ends a job that cannot be held to its form.
    Failed(String),
    Finished(Completion),
    Saved {
        cached_tokens: usize,
        time: Duration,
    },
    /// Before a decode stage's first token.
    Restored {
        time: Duration,
    },
    /// Ends a stage whose sequence could not be saved or restored.
    NotMoved(String),
}

impl Event {
    pub(crate) fn is_last(&self) -> bool {
        matches!(self, Self::Finished(_) | Self::Failed(_) | Self::Saved { .. } | Self::NotMoved(_))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum FinishReason {
    EndOfText,
    /// The same, after calls.
    ToolCalls,
    StopString,
    Length,
}

impl FinishReason {
    /// OpenAI's name for it.
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::EndOfText | Self::StopString => "stop",
            Self::ToolCalls => "tool_calls",
            Self::Length => "length",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Completion {
    pub reason: FinishReason,
    /// The whole prompt, `cached_tokens` included.
    pub prompt_tokens: usize,
    pub cached_tokens: usize,
    pub generated_tokens: usize,
    /// Those of them up to the end of any reasoning.
    pub reasoning_tokens: usize,
    pub acceptance: Acceptance,
    /// From the start of the job to its first token.
    pub prefill: Duration,
    /// The part of that which the encoder of images and sounds took.
    pub encoding: Duration,
    /// From the first token to the last.
    pub decode: Duration,
}

impl Completion {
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
