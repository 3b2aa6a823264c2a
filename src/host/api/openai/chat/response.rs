//! A chat reply on the wire, whole or in chunks.

use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    host::{
        api::{
            fields::new_call_id,
            logprobs::{self, TokenLogprobs},
            reply::{Envelope, Update},
            usage::{Timings, Usage},
        },
        service,
    },
    shared::job::{FinishReason, Logprobs, Part},
};

/// What a request asks of its reply's shape.
#[derive(Clone, Copy, Default)]
pub(super) struct Form {
    pub has_logprobs: bool,
    /// Whether a call is given as a `function_call` too.
    pub has_functions: bool,
}

impl Form {
    fn finish_reason(self, reason: FinishReason) -> &'static str {
        if self.has_functions && reason == FinishReason::ToolCalls {
            "function_call"
        } else {
            reason.as_str()
        }
    }

    fn function_call(self, calls: Option<&[Call]>) -> Option<CalledFunction> {
        Some(calls.filter(|_| self.has_functions)?.first()?.function.clone())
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
    /// Of the first choice.
    timings: Timings,
}

#[derive(Serialize, ToSchema)]
struct Choice {
    index: usize,
    message: AssistantMessage,
    logprobs: Option<ChoiceLogprobs>,
    /// `stop`, `length`, `tool_calls` or `function_call`.
    finish_reason: &'static str,
    /// The stop string that matched, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct ChoiceLogprobs {
    /// For every token generated but an end token: those of reasoning, calls and a stop string too.
    content: Vec<TokenLogprobs>,
    /// Always null.
    refusal: Option<String>,
}

impl ChoiceLogprobs {
    fn new(tokens: Vec<Logprobs>, are_wanted: bool) -> Option<Self> {
        are_wanted.then(|| Self { content: logprobs::to_wire(tokens), refusal: None })
    }
}

#[derive(Serialize, ToSchema)]
struct AssistantMessage {
    #[schema(example = "assistant")]
    role: &'static str,
    /// Null if there are only calls.
    content: Option<String>,
    /// Always null.
    refusal: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_calls: Option<Vec<Call>>,
    /// Only for a request with `functions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    function_call: Option<CalledFunction>,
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

#[derive(Clone, Default, Serialize, ToSchema)]
struct CalledFunction {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    /// JSON.
    arguments: String,
}

impl Call {
    fn begin(index: Option<usize>, name: String) -> Self {
        Self {
            index,
            id: Some(new_call_id()),
            r#type: Some("function"),
            function: CalledFunction { name: Some(name), arguments: String::new() },
        }
    }
}

impl AssistantMessage {
    fn new(parts: Vec<Part>, form: Form) -> Self {
        let mut message = Self {
            role: "assistant",
            content: None,
            refusal: None,
            reasoning_content: None,
            tool_calls: None,
            function_call: None,
        };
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
        message.function_call = form.function_call(message.tool_calls.as_deref());
        message
    }
}

impl ChatCompletion {
    pub(super) fn new(envelope: Envelope, choices: Vec<service::Choice>, form: Form) -> Self {
        let usage = Usage::of(&choices, choices.len());
        let timings = Timings::new(&choices[0].outcome);
        let write = |(index, choice): (usize, service::Choice)| Choice {
            index,
            message: AssistantMessage::new(choice.parts, form),
            logprobs: ChoiceLogprobs::new(choice.logprobs, form.has_logprobs),
            finish_reason: form.finish_reason(choice.outcome.completion.reason),
            stop_reason: choice.stop,
        };
        let choices = choices.into_iter().enumerate().map(write).collect();
        Self { envelope, object: "chat.completion", choices, usage, timings }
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
    index: usize,
    delta: Delta,
    #[serde(skip_serializing_if = "Option::is_none")]
    logprobs: Option<ChoiceLogprobs>,
    finish_reason: Option<&'static str>,
    /// The stop string that matched, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reason: Option<String>,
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
    /// Only for a request with `functions`.
    #[serde(skip_serializing_if = "Option::is_none")]
    function_call: Option<CalledFunction>,
}

impl Delta {
    /// `calls` counts those that the choice has begun.
    fn of(part: Part, form: Form, calls: &mut usize) -> Self {
        let mut delta = Self::default();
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
        delta.function_call = form.function_call(delta.tool_calls.as_deref());
        delta
    }
}

impl ChatChunk {
    pub(super) fn opening(envelope: Envelope, index: usize) -> Self {
        let delta = Delta { role: Some("assistant"), content: Some(String::new()), ..Delta::default() };
        Self::new(
            envelope,
            vec![ChunkChoice { index, delta, logprobs: None, finish_reason: None, stop_reason: None }],
        )
    }

    /// `calls` counts those that the choice has begun.
    pub(super) fn of(
        envelope: Envelope,
        index: usize,
        update: Update,
        form: Form,
        calls: &mut usize,
    ) -> Self {
        let (delta, tokens, end, stop_reason) = match update {
            Update::Part(part, tokens) => (Delta::of(part, form, calls), tokens, None, None),
            Update::Finished(outcome, tokens, stop) => (Delta::default(), tokens, Some(outcome), stop),
        };
        let finish_reason = end.map(|outcome| form.finish_reason(outcome.completion.reason));
        let choice = ChunkChoice {
            index,
            delta,
            logprobs: ChoiceLogprobs::new(tokens, form.has_logprobs),
            finish_reason,
            stop_reason,
        };
        Self { timings: end.as_ref().map(Timings::new), ..Self::new(envelope, vec![choice]) }
    }

    pub(super) fn usage(envelope: Envelope, usage: Usage) -> Self {
        Self { usage: Some(usage), ..Self::new(envelope, Vec::new()) }
    }

    fn new(envelope: Envelope, choices: Vec<ChunkChoice>) -> Self {
        Self { envelope, object: "chat.completion.chunk", choices, usage: None, timings: None }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        host::supervisor::Outcome,
        shared::job::{Completion, FinishReason},
    };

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
            acceptance: crate::shared::job::Acceptance { drafts: 1, drafted_tokens: 3, accepted_tokens: 1 },
            reason: FinishReason::StopString(0),
            prompt_tokens: 30,
            cached_tokens: 10,
            generated_tokens: 6,
            reasoning_tokens: 0,
            prefill: Duration::from_millis(100),
            encoding: Duration::ZERO,
            decode: Duration::from_millis(250),
        };
        let outcome = Outcome {
            completion,
            queue_time: Duration::from_millis(7),
            time_to_first_token: Duration::from_millis(109),
            move_time: None,
        };
        let hi = || Part::Content("Hi".into());
        let choices = vec![service::Choice { parts: vec![hi()], logprobs: Vec::new(), outcome, stop: None }];
        let usage = Usage::of(&choices, 1);
        insta::assert_json_snapshot!(
            "whole",
            ChatCompletion::new(envelope.clone(), choices, Form::default())
        );
        let chunk = |update| ChatChunk::of(envelope.clone(), 0, update, Form::default(), &mut 0);
        insta::assert_json_snapshot!(
            "streamed",
            [
                ChatChunk::opening(envelope.clone(), 0),
                chunk(Update::Part(hi(), Vec::new())),
                chunk(Update::Finished(outcome, Vec::new(), None)),
                ChatChunk::usage(envelope.clone(), usage),
            ]
        );
    }
}
