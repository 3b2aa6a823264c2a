//! What a reply took, in tokens and in time.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use crate::host::{service::Choice, supervisor::Outcome};

#[derive(Default, Serialize, ToSchema)]
pub(super) struct Usage {
    /// Cached tokens included. A prompt counts once, however many choices it has.
    prompt_tokens: usize,
    /// Reasoning and end tokens included.
    completion_tokens: usize,
    total_tokens: usize,
    prompt_tokens_details: PromptTokensDetails,
    completion_tokens_details: CompletionTokensDetails,
}

#[derive(Default, Serialize, ToSchema)]
struct PromptTokensDetails {
    cached_tokens: usize,
}

#[derive(Default, Serialize, ToSchema)]
struct CompletionTokensDetails {
    reasoning_tokens: usize,
    /// Drafted tokens that were right, whatever drafted them.
    accepted_prediction_tokens: usize,
    /// Those that were not. They are no part of `completion_tokens`.
    rejected_prediction_tokens: usize,
}

impl Usage {
    /// Each prompt has `n` of the choices.
    pub(super) fn of(choices: &[Choice], n: usize) -> Self {
        let mut usage = Self::default();
        for (index, choice) in choices.iter().enumerate() {
            usage.add(&choice.outcome, index % n == 0);
        }
        usage
    }

    pub(super) fn add(&mut self, Outcome { completion, .. }: &Outcome, with_prompt: bool) {
        if with_prompt {
            self.prompt_tokens += completion.prompt_tokens;
            self.prompt_tokens_details.cached_tokens += completion.cached_tokens;
        }
        self.completion_tokens += completion.generated_tokens;
        let details = &mut self.completion_tokens_details;
        let acceptance = completion.acceptance;
        details.reasoning_tokens += completion.reasoning_tokens;
        details.accepted_prediction_tokens += acceptance.accepted_tokens;
        details.rejected_prediction_tokens += acceptance.drafted_tokens - acceptance.accepted_tokens;
        self.total_tokens = self.prompt_tokens + self.completion_tokens;
    }
}

/// Where llama-server has the same figure, the name is llama-server's.
#[derive(Clone, Serialize, ToSchema)]
pub(super) struct Timings {
    /// From queueing to the start of prefill, any load included.
    queue_ms: f64,
    /// From the request's arrival to the first token.
    ttft_ms: f64,
    /// Prompt tokens found in the cache.
    cache_n: usize,
    /// Prompt tokens computed.
    prompt_n: usize,
    prompt_ms: f64,
    prompt_per_second: f64,
    /// Of a request with images or audio: the part of `prompt_ms` spent encoding them.
    #[serde(skip_serializing_if = "Option::is_none")]
    media_ms: Option<f64>,
    /// Of a split request: the part of `prompt_ms` spent saving and restoring its sequence.
    #[serde(skip_serializing_if = "Option::is_none")]
    move_ms: Option<f64>,
    predicted_n: usize,
    /// From the first token to the last.
    predicted_ms: f64,
    /// The tokens after the first, over `predicted_ms`.
    predicted_per_second: f64,
    /// Tokens that were drafted.
    draft_n: usize,
    draft_n_accepted: usize,
}

impl Timings {
    pub(super) fn new(outcome: &Outcome) -> Self {
        let completion = &outcome.completion;
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1e3;
        Self {
            queue_ms: milliseconds(outcome.queue_time),
            ttft_ms: milliseconds(outcome.time_to_first_token),
            cache_n: completion.cached_tokens,
            prompt_n: completion.prefilled_tokens(),
            prompt_ms: milliseconds(completion.prefill),
            prompt_per_second: completion.prefill_rate(),
            media_ms: Some(completion.encoding).filter(|time| !time.is_zero()).map(milliseconds),
            move_ms: outcome.move_time.map(milliseconds),
            predicted_n: completion.generated_tokens,
            predicted_ms: milliseconds(completion.decode),
            predicted_per_second: completion.decode_rate(),
            draft_n: completion.acceptance.drafted_tokens,
            draft_n_accepted: completion.acceptance.accepted_tokens,
        }
    }
}
