//! A response on the wire.

use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    host::api::{logprobs::TokenLogprobs, usage::Timings},
    shared::job::Completion,
};

/// It also repeats the request's settings, as OpenAI's does.
#[derive(Clone, Serialize, ToSchema)]
pub(super) struct ResponseObject {
    pub id: String,
    #[schema(example = "response")]
    pub object: &'static str,
    /// In Unix seconds.
    pub created_at: u64,
    pub completed_at: Option<u64>,
    pub status: Status,
    pub incomplete_details: Option<IncompleteDetails>,
    pub error: Option<Failure>,
    pub model: String,
    pub output: Vec<OutputItem>,
    pub usage: Option<ResponseUsage>,
    /// The device that serves. Absent until the first token.
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schema(required = false)]
    pub device: String,
    /// What was done otherwise than was asked.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timings: Option<Timings>,
    #[serde(flatten)]
    #[schema(ignore)]
    pub echo: Value,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ResponseStatus)]
pub(super) enum Status {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Clone, Serialize, ToSchema)]
pub(super) struct IncompleteDetails {
    #[schema(example = "max_output_tokens")]
    pub reason: &'static str,
}

#[derive(Clone, Serialize, ToSchema)]
pub(super) struct Failure {
    #[schema(example = "server_error")]
    pub code: &'static str,
    pub message: String,
}

#[derive(Clone, Serialize, ToSchema)]
pub(super) struct OutputItem {
    pub id: String,
    pub status: Status,
    #[serde(flatten)]
    pub body: ItemBody,
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum ItemBody {
    /// The summary is always empty.
    Reasoning {
        summary: Vec<OutputPart>,
        content: Vec<OutputPart>,
    },
    Message {
        role: &'static str,
        content: Vec<OutputPart>,
    },
    FunctionCall {
        call_id: String,
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        /// JSON, unless the call was cut off.
        arguments: String,
    },
    CustomToolCall {
        call_id: String,
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        input: String,
    },
}

#[derive(Clone, Serialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum OutputPart {
    ReasoningText { text: String },
    OutputText { text: String, annotations: Vec<Value>, logprobs: Vec<TokenLogprobs> },
}

#[derive(Clone, Serialize, ToSchema)]
pub(super) struct ResponseUsage {
    /// Cached tokens included.
    input_tokens: usize,
    input_tokens_details: InputTokensDetails,
    /// Reasoning and the end token included.
    output_tokens: usize,
    output_tokens_details: OutputTokensDetails,
    total_tokens: usize,
}

#[derive(Clone, Serialize, ToSchema)]
struct InputTokensDetails {
    cached_tokens: usize,
    /// Every token that is computed is cached.
    cache_write_tokens: usize,
}

#[derive(Clone, Serialize, ToSchema)]
struct OutputTokensDetails {
    reasoning_tokens: usize,
}

impl From<Completion> for ResponseUsage {
    fn from(completion: Completion) -> Self {
        let Completion { prompt_tokens, cached_tokens, generated_tokens, reasoning_tokens, .. } = completion;
        Self {
            input_tokens: prompt_tokens,
            input_tokens_details: InputTokensDetails {
                cached_tokens,
                cache_write_tokens: completion.prefilled_tokens(),
            },
            output_tokens: generated_tokens,
            output_tokens_details: OutputTokensDetails { reasoning_tokens },
            total_tokens: prompt_tokens + generated_tokens,
        }
    }
}
