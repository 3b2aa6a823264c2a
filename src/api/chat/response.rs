//! A chat reply on the wire, whole or in chunks.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rand::distr::{Alphanumeric, SampleString};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    pool::{Outcome, Placement},
    protocol::Part,
};

/// What a whole reply and each of its chunks say alike.
#[derive(Clone, Serialize, ToSchema)]
pub(super) struct Envelope {
    id: String,
    /// In Unix seconds.
    created: u64,
    model: String,
    /// The device that serves, or for a split the two, as in `gpu+cpu`.
    device: String,
    /// What was done otherwise than was asked, such as passing over a failed device. In a stream, with the role.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

impl Envelope {
    pub(super) fn new(model: String, placement: &Placement) -> Self {
        let (device, warnings) = (placement.device.clone(), placement.warnings.clone());
        let created = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        Self { id: format!("chatcmpl-{:032x}", rand::random::<u128>()), created, model, device, warnings }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct ChatCompletion {
    #[serde(flatten)]
    #[schema(inline)]
    envelope: Envelope,
    #[schema(example = "chat.completion")]
    object: &'static str,
    choices: Vec<Choice>,
    usage: Usage,
    timings: Timings,
}

#[derive(Serialize, ToSchema)]
struct Choice {
    index: u32,
    message: AssistantMessage,
    /// `stop`, `length` or `tool_calls`.
    finish_reason: &'static str,
}

#[derive(Serialize, ToSchema)]
struct AssistantMessage {
    #[schema(example = "assistant")]
    role: &'static str,
    /// Null if there are only calls.
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<Call>>,
}

/// In a stream, only a call's first delta has its id, type and name.
#[derive(Default, Serialize, ToSchema)]
struct Call {
    /// Only in a stream.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'static str>,
    function: CalledFunction,
}

#[derive(Default, Serialize, ToSchema)]
struct CalledFunction {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// JSON.
    arguments: String,
}

impl Call {
    fn begin(index: Option<usize>, name: String) -> Self {
        // Mistral's templates refuse any other kind of id when it comes back.
        let id = Alphanumeric.sample_string(&mut rand::rng(), 9);
        Self {
            index,
            id: Some(id),
            r#type: Some("function"),
            function: CalledFunction { name: Some(name), arguments: String::new() },
        }
    }
}

impl AssistantMessage {
    fn new(parts: Vec<Part>) -> Self {
        let mut message =
            Self { role: "assistant", content: None, reasoning_content: None, tool_calls: None };
        for part in parts {
            match part {
                Part::Content(text) => *message.content.get_or_insert_default() += &text,
                Part::Reasoning(text) => *message.reasoning_content.get_or_insert_default() += &text,
                Part::Call(name) => message.tool_calls.get_or_insert_default().push(Call::begin(None, name)),
                Part::Arguments(index, text) => {
                    message.tool_calls.get_or_insert_default()[index].function.arguments += &text
                }
            }
        }
        if message.tool_calls.is_none() {
            message.content.get_or_insert_default();
        }
        message
    }
}

impl ChatCompletion {
    pub(super) fn new(envelope: Envelope, parts: Vec<Part>, outcome: &Outcome) -> Self {
        let message = AssistantMessage::new(parts);
        let choices = vec![Choice { index: 0, message, finish_reason: outcome.completion.reason.as_str() }];
        Self {
            envelope,
            object: "chat.completion",
            choices,
            usage: Usage::new(outcome),
            timings: Timings::new(outcome),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub(super) struct ChatChunk {
    #[serde(flatten)]
    #[schema(inline)]
    envelope: Envelope,
    #[schema(example = "chat.completion.chunk")]
    object: &'static str,
    /// Empty only in the usage chunk.
    choices: Vec<ChunkChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    /// In the chunk with the finish reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Timings>,
}

#[derive(Serialize, ToSchema)]
struct ChunkChoice {
    index: u32,
    delta: Delta,
    finish_reason: Option<&'static str>,
}

#[derive(Default, Serialize, ToSchema)]
struct Delta {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<Call>>,
}

impl ChatChunk {
    pub(super) fn opening(envelope: &Envelope) -> Self {
        let chunk = Self::new(
            envelope,
            Delta { role: Some("assistant"), content: Some(String::new()), ..Delta::default() },
            None,
        );
        Self { envelope: envelope.clone(), ..chunk }
    }

    /// `calls` counts those that the stream has begun.
    pub(super) fn part(envelope: &Envelope, part: Part, calls: &mut usize) -> Self {
        let mut delta = Delta::default();
        match part {
            Part::Content(text) => delta.content = Some(text),
            Part::Reasoning(text) => delta.reasoning_content = Some(text),
            Part::Call(name) => {
                delta.tool_calls = Some(vec![Call::begin(Some(*calls), name)]);
                *calls += 1;
            }
            Part::Arguments(index, arguments) => {
                let function = CalledFunction { name: None, arguments };
                delta.tool_calls = Some(vec![Call { index: Some(index), function, ..Call::default() }]);
            }
        }
        Self::new(envelope, delta, None)
    }

    pub(super) fn closing(envelope: &Envelope, outcome: &Outcome) -> Self {
        let chunk = Self::new(envelope, Delta::default(), Some(outcome.completion.reason.as_str()));
        Self { timings: Some(Timings::new(outcome)), ..chunk }
    }

    pub(super) fn usage(envelope: &Envelope, outcome: &Outcome) -> Self {
        Self {
            choices: Vec::new(),
            usage: Some(Usage::new(outcome)),
            ..Self::new(envelope, Delta::default(), None)
        }
    }

    fn new(envelope: &Envelope, delta: Delta, finish_reason: Option<&'static str>) -> Self {
        let choices = vec![ChunkChoice { index: 0, delta, finish_reason }];
        Self {
            envelope: Envelope { warnings: Vec::new(), ..envelope.clone() },
            object: "chat.completion.chunk",
            choices,
            usage: None,
            timings: None,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct Usage {
    /// Cached tokens included.
    prompt_tokens: usize,
    /// The end token included.
    completion_tokens: usize,
    total_tokens: usize,
    prompt_tokens_details: PromptTokensDetails,
}

#[derive(Serialize, ToSchema)]
struct PromptTokensDetails {
    cached_tokens: usize,
}

impl Usage {
    fn new(Outcome { completion, .. }: &Outcome) -> Self {
        Self {
            prompt_tokens: completion.prompt_tokens,
            completion_tokens: completion.generated_tokens,
            total_tokens: completion.prompt_tokens + completion.generated_tokens,
            prompt_tokens_details: PromptTokensDetails { cached_tokens: completion.cached_tokens },
        }
    }
}

/// Where llama-server has the same figure, the name is llama-server's.
#[derive(Serialize, ToSchema)]
struct Timings {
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
    /// Of a split request: the part of `prompt_ms` spent saving and restoring its sequence.
    #[serde(skip_serializing_if = "Option::is_none")]
    move_ms: Option<f64>,
    predicted_n: usize,
    /// From the first token to the last.
    predicted_ms: f64,
    /// The tokens after the first, over `predicted_ms`.
    predicted_per_second: f64,
}

impl Timings {
    fn new(outcome: &Outcome) -> Self {
        let completion = &outcome.completion;
        let milliseconds = |time: Duration| time.as_micros() as f64 / 1e3;
        Self {
            queue_ms: milliseconds(outcome.queue_time),
            ttft_ms: milliseconds(outcome.time_to_first_token),
            cache_n: completion.cached_tokens,
            prompt_n: completion.prefilled_tokens(),
            prompt_ms: milliseconds(completion.prefill),
            prompt_per_second: completion.prefill_rate(),
            move_ms: outcome.move_time.map(milliseconds),
            predicted_n: completion.generated_tokens,
            predicted_ms: milliseconds(completion.decode),
            predicted_per_second: completion.decode_rate(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Completion, FinishReason};

    #[test]
    fn the_wire_format_is_stable() {
        let envelope = Envelope {
            id: "chatcmpl-1".into(),
            created: 2,
            model: "m".into(),
            device: "cpu".into(),
            warnings: Vec::new(),
        };
        let completion = Completion {
            reason: FinishReason::StopString,
            prompt_tokens: 30,
            cached_tokens: 10,
            generated_tokens: 6,
            prefill: Duration::from_millis(100),
            decode: Duration::from_millis(250),
        };
        let outcome = Outcome {
            completion,
            queue_time: Duration::from_millis(7),
            time_to_first_token: Duration::from_millis(109),
            move_time: None,
        };
        insta::assert_json_snapshot!(
            "whole",
            ChatCompletion::new(envelope.clone(), vec![Part::Content("Hi".into())], &outcome)
        );
        insta::assert_json_snapshot!(
            "streamed",
            [
                ChatChunk::opening(&envelope),
                ChatChunk::part(&envelope, Part::Content("Hi".into()), &mut 0),
                ChatChunk::closing(&envelope, &outcome),
                ChatChunk::usage(&envelope, &outcome),
            ]
        );
    }
}
