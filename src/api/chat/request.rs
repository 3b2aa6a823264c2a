//! A chat request as clients send it, and the checks that make it valid.

use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::message::ChatMessage;
use crate::{
    api::{
        body::{Undeclared, refuse_undeclared, within},
        error::ApiError,
    },
    device::Choice,
    protocol::{Message, Sampling},
};

const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"messages": [{"role": "user", "content": "Why is the sky blue?"}], "max_tokens": 64}))]
pub(in crate::api) struct ChatRequest {
    /// May be left out if the server was started with one model.
    model: Option<String>,
    #[schema(min_items = 1)]
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Cut to the room that the prompt leaves, which is also the default.
    #[schema(minimum = 1)]
    max_completion_tokens: Option<usize>,
    /// The older spelling. If both are given, `max_completion_tokens` counts.
    #[schema(minimum = 1)]
    max_tokens: Option<usize>,
    /// 0 is greedy.
    #[schema(default = 0.8, minimum = 0, maximum = 2)]
    temperature: Option<f32>,
    #[schema(default = 0.95, minimum = 0, maximum = 1)]
    top_p: Option<f32>,
    /// 0 or -1 keeps every token.
    #[schema(default = 40, minimum = -1)]
    top_k: Option<i32>,
    #[schema(default = 0.05, minimum = 0, maximum = 1)]
    min_p: Option<f32>,
    #[schema(default = 0, minimum = -2, maximum = 2)]
    presence_penalty: Option<f32>,
    #[schema(default = 0, minimum = -2, maximum = 2)]
    frequency_penalty: Option<f32>,
    /// Over the last 64 tokens of prompt and reply. Also read as `repeat_penalty`.
    #[serde(alias = "repeat_penalty")]
    #[schema(default = 1, minimum = 0.01, maximum = 100)]
    repetition_penalty: Option<f32>,
    seed: Option<i64>,
    stop: Option<Stop>,
    /// Never sample an end token, so that the reply runs to its limit.
    ignore_eos: Option<bool>,
    /// `auto`, `cpu`, `gpu`, `npu`, `hybrid`, `split`, a pair such as `gpu+cpu`, or devices such as `HTP0,HTP1`.
    /// The default is the model's setting, or the server's.
    compute: Option<String>,
    /// The layers that accelerators get; -1 is all, and 0 means the CPU.
    ngl: Option<i32>,
    /// `auto` or `none`. A GGUF model refuses any other, and a bundle drops it with a warning.
    spec_type: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    /// Send the usage in a last chunk with no choices.
    include_usage: Option<bool>,
}

/// Up to 64 strings, each of 1 to 1,024 bytes. The reply ends before the first to appear.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or an array of strings")]
enum Stop {
    One(String),
    Many(Vec<String>),
}

#[derive(Debug)]
pub(super) struct ValidChat {
    pub model: Option<String>,
    pub compute: Option<String>,
    pub choice: Choice,
    pub messages: Vec<Message>,
    pub max_tokens: Option<usize>,
    pub sampling: Sampling,
    pub stop: Vec<String>,
    pub ignore_eos: bool,
    pub stream: bool,
    pub include_usage: bool,
}

impl ChatRequest {
    pub(super) fn validate(self) -> Result<ValidChat, ApiError> {
        refuse_undeclared(&self.undeclared, "", is_harmless)?;
        if self.messages.is_empty() {
            return Err(ApiError::invalid("messages", "must not be empty"));
        }
        for (param, limit) in
            [("max_completion_tokens", self.max_completion_tokens), ("max_tokens", self.max_tokens)]
        {
            if limit == Some(0) {
                return Err(ApiError::invalid(param, "must be at least 1"));
            }
        }
        let sampling = self.sampling()?;
        let messages = self.messages.into_iter().enumerate().map(|(index, message)| message.validate(index));
        Ok(ValidChat {
            model: self.model,
            compute: self.compute,
            choice: Choice {
                ngl: self.ngl,
                speculation: self.spec_type.filter(|kind| Choice::speculates(kind)).map(|_| "spec_type"),
                ..Choice::default()
            },
            messages: messages.collect::<Result<_, _>>()?,
            max_tokens: self.max_completion_tokens.or(self.max_tokens),
            sampling,
            stop: self.stop.map_or(Ok(Vec::new()), Stop::validate)?,
            ignore_eos: self.ignore_eos.unwrap_or(false),
            stream: self.stream.unwrap_or(false),
            include_usage: self.stream_options.and_then(|options| options.include_usage).unwrap_or(false),
        })
    }

    fn sampling(&self) -> Result<Sampling, ApiError> {
        let default = Sampling::default();
        Ok(Sampling {
            temperature: within("temperature", self.temperature, 0.0..=2.0, default.temperature)?,
            top_k: within("top_k", self.top_k, -1..=i32::MAX, default.top_k as i32)?.max(0) as usize,
            top_p: within("top_p", self.top_p, 0.0..=1.0, default.top_p)?,
            min_p: within("min_p", self.min_p, 0.0..=1.0, default.min_p)?,
            presence_penalty: within("presence_penalty", self.presence_penalty, -2.0..=2.0, 0.0)?,
            frequency_penalty: within("frequency_penalty", self.frequency_penalty, -2.0..=2.0, 0.0)?,
            repetition_penalty: within("repetition_penalty", self.repetition_penalty, 0.01..=100.0, 1.0)?,
            seed: self.seed.map(i64::cast_unsigned),
        })
    }
}

impl Stop {
    fn validate(self) -> Result<Vec<String>, ApiError> {
        let stops = match self {
            Self::One(stop) => vec![stop],
            Self::Many(stops) => stops,
        };
        if stops.len() > MAX_STOPS || stops.iter().any(|stop| !(1..=MAX_STOP_BYTES).contains(&stop.len())) {
            return Err(ApiError::invalid(
                "stop",
                format_args!("takes up to {MAX_STOPS} strings of 1 to {MAX_STOP_BYTES} bytes"),
            ));
        }
        Ok(stops)
    }
}

/// Whether a field that is not implemented leaves the answer as it would be without it.
fn is_harmless(name: &str, value: &Value) -> bool {
    match name {
        "user"
        | "safety_identifier"
        | "metadata"
        | "store"
        | "service_tier"
        | "prompt_cache_key"
        | "prompt_cache_retention"
        | "prediction"
        | "parallel_tool_calls" => true,
        // They tune a kind of speculation, and `spec_type` answers for that.
        "spec_draft_model" | "spec_n_max" | "spec_n_min" | "spec_p_min" => true,
        "n" => value == 1,
        "logprobs" => value == false,
        "top_logprobs" => value == 0,
        "tool_choice" | "function_call" => value == "none" || value == "auto",
        "response_format" => *value == json!({"type": "text"}),
        "modalities" => *value == json!(["text"]),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::body;

    fn validate(fields: Value) -> Result<ValidChat, Value> {
        let mut request = json!({"messages": [{"role": "user", "content": "Hi"}]});
        request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        body::parse(request.to_string().as_bytes())
            .and_then(ChatRequest::validate)
            .map_err(|error| json!(error))
    }

    #[test]
    fn a_refusal_names_the_field() {
        let user = |content| json!({"messages": [{"role": "user", "content": content}]});
        for (fields, param) in [
            (json!({"temperature": 2.5}), "temperature"),
            (json!({"temperature": "hot"}), "temperature"),
            (json!({"max_tokens": 0}), "max_tokens"),
            (json!({"max_completion_tokens": -1}), "max_completion_tokens"),
            (json!({"stop": [""]}), "stop"),
            (json!({"stop": 3}), "stop"),
            (json!({"n": 2}), "n"),
            (json!({"tools": [{"type": "function"}]}), "tools"),
            (json!({"response_format": {"type": "json_object"}}), "response_format"),
            (json!({"temprature": 0}), "temprature"),
            (json!({"messages": []}), "messages"),
            (json!({"messages": [{"role": "tool", "content": "4"}]}), "messages[0].role"),
            (json!({"messages": [{"role": "assistant", "tool_calls": [{}]}]}), "messages[0].tool_calls"),
            (user(Value::Null), "messages[0].content"),
            (user(json!([{"type": "image_url"}])), "messages[0].content[0]"),
        ] {
            assert_eq!(validate(fields).unwrap_err()["error"]["param"], param);
        }
    }

    #[test]
    fn fields_that_ask_for_nothing_are_accepted() {
        let fields = json!({"n": 1, "tools": [], "logit_bias": {}, "logprobs": false, "audio": null, "user": "u", "top_p": null});
        assert_eq!(validate(fields).unwrap().sampling, Sampling::default());
    }

    #[test]
    fn every_sampling_field_reaches_the_job() {
        let fields = json!({"temperature": 0, "top_k": -1, "top_p": 0.5, "min_p": 0.25, "seed": -1,
            "presence_penalty": 1, "frequency_penalty": -1, "repeat_penalty": 1.5});
        let expected = Sampling {
            temperature: 0.0,
            top_k: 0,
            top_p: 0.5,
            min_p: 0.25,
            presence_penalty: 1.0,
            frequency_penalty: -1.0,
            repetition_penalty: 1.5,
            seed: Some(u64::MAX),
        };
        assert_eq!(validate(fields).unwrap().sampling, expected);
    }
}
