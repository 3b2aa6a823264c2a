//! A chat request as clients send it, and the checks that make it valid.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{
    message::ChatMessage,
    tools::{self, ChatTool, ResponseFormat, ToolChoice},
};
use crate::{
    api::{
        body::{Undeclared, refuse_undeclared, within},
        error::ApiError,
    },
    device::Choice,
    protocol::{Answer, Chat, Sampling, Token},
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
    tools: Option<Vec<ChatTool>>,
    tool_choice: Option<ToolChoice>,
    #[schema(default = true)]
    parallel_tool_calls: Option<bool>,
    response_format: Option<ResponseFormat>,
    /// In GBNF. Also read as `grammar_string`.
    #[serde(alias = "grammar_string")]
    grammar: Option<String>,
    /// `none` turns reasoning off. Any other value goes to the template, which may have levels.
    reasoning_effort: Option<String>,
    #[schema(default = true)]
    enable_think: Option<bool>,
    /// `none` leaves reasoning in `content`. `auto`, `deepseek` and `deepseek-legacy` put it in `reasoning_content`.
    #[schema(default = "auto")]
    reasoning_format: Option<String>,
    /// Further variables for the model's template.
    #[schema(value_type = Option<Object>)]
    chat_template_kwargs: Option<Map<String, Value>>,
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
    /// From -100 to 100, by token id.
    logit_bias: Option<BTreeMap<String, f32>>,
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
    pub chat: Chat,
    pub max_tokens: Option<usize>,
    pub sampling: Sampling,
    pub stop: Vec<String>,
    pub ignore_eos: bool,
    pub stream: bool,
    pub include_usage: bool,
}

impl ChatRequest {
    pub(super) fn validate(mut self) -> Result<ValidChat, ApiError> {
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
        let chat = self.chat()?;
        let (stop, ignore_eos) =
            (self.stop.map_or(Ok(Vec::new()), Stop::validate)?, self.ignore_eos.unwrap_or(false));
        // Either would end a reply with `stop` where it is not whole, or never let it end.
        if !stop.is_empty() && chat.answer != Answer::Free {
            return Err(ApiError::invalid(
                "stop",
                "cannot be combined with a format, a grammar or a required call",
            ));
        }
        if ignore_eos && (chat.answer != Answer::Free || !chat.tools.is_empty()) {
            return Err(ApiError::invalid(
                "ignore_eos",
                "cannot be combined with a format, a grammar or tools",
            ));
        }
        Ok(ValidChat {
            model: self.model,
            compute: self.compute,
            choice: Choice {
                ngl: self.ngl,
                speculation: self.spec_type.filter(|kind| Choice::speculates(kind)).map(|_| "spec_type"),
                ..Choice::default()
            },
            chat,
            max_tokens: self.max_completion_tokens.or(self.max_tokens),
            sampling,
            stop,
            ignore_eos,
            stream: self.stream.unwrap_or(false),
            include_usage: self.stream_options.and_then(|options| options.include_usage).unwrap_or(false),
        })
    }

    fn chat(&mut self) -> Result<Chat, ApiError> {
        let messages = self.messages.drain(..).enumerate().map(|(index, message)| message.validate(index));
        let messages = messages.collect::<Result<_, _>>()?;
        let (tools, answer) = tools::validate(
            self.tools.take().unwrap_or_default(),
            self.tool_choice.take(),
            self.response_format.take(),
            self.grammar.take(),
        )?;
        let separate_reasoning = match self.reasoning_format.as_deref() {
            None | Some("auto" | "deepseek" | "deepseek-legacy") => true,
            Some("" | "none") => false,
            Some(other) => {
                return Err(ApiError::invalid(
                    "reasoning_format",
                    format_args!("must be auto, none or deepseek, not `{other}`"),
                ));
            }
        };
        let mut variables = self.chat_template_kwargs.take().unwrap_or_default();
        if let Some(name) = ["messages", "tools", "add_generation_prompt"]
            .into_iter()
            .find(|name| variables.contains_key(*name))
        {
            return Err(ApiError::invalid("chat_template_kwargs", format_args!("cannot replace `{name}`")));
        }
        let effort = self.reasoning_effort.take().filter(|effort| !effort.is_empty());
        let think = match variables.remove("enable_thinking") {
            Some(Value::Bool(think)) => think,
            Some(_) => {
                return Err(ApiError::invalid(
                    "chat_template_kwargs.enable_thinking",
                    "must be true or false",
                ));
            }
            None => self.enable_think != Some(false) && effort.as_deref() != Some("none"),
        };
        variables.extend(
            effort.filter(|effort| effort != "none").map(|effort| ("reasoning_effort".into(), effort.into())),
        );
        let parallel_calls = self.parallel_tool_calls.unwrap_or(true);
        Ok(Chat {
            messages,
            tools,
            parallel_calls,
            answer,
            think,
            separate_reasoning,
            variables: Value::from(variables).to_string(),
        })
    }

    fn sampling(&self) -> Result<Sampling, ApiError> {
        let default = Sampling::default();
        let bias = |(id, &bias): (&String, &f32)| {
            let token = id.parse().ok().filter(|&token: &Token| token >= 0);
            let token = token.ok_or_else(|| {
                ApiError::invalid("logit_bias", format_args!("takes token ids, not `{id}`"))
            })?;
            Ok::<_, ApiError>((token, within("logit_bias", Some(bias), -100.0..=100.0, 0.0)?))
        };
        Ok(Sampling {
            temperature: within("temperature", self.temperature, 0.0..=2.0, default.temperature)?,
            top_k: within("top_k", self.top_k, -1..=i32::MAX, default.top_k as i32)?.max(0) as usize,
            top_p: within("top_p", self.top_p, 0.0..=1.0, default.top_p)?,
            min_p: within("min_p", self.min_p, 0.0..=1.0, default.min_p)?,
            presence_penalty: within("presence_penalty", self.presence_penalty, -2.0..=2.0, 0.0)?,
            frequency_penalty: within("frequency_penalty", self.frequency_penalty, -2.0..=2.0, 0.0)?,
            repetition_penalty: within("repetition_penalty", self.repetition_penalty, 0.01..=100.0, 1.0)?,
            bias: self.logit_bias.iter().flatten().map(bias).collect::<Result<_, _>>()?,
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
        | "prediction" => true,
        // They tune a kind of speculation, and `spec_type` answers for that.
        "spec_draft_model" | "spec_n_max" | "spec_n_min" | "spec_p_min" => true,
        "n" => value == 1,
        "logprobs" => value == false,
        "top_logprobs" => value == 0,
        "function_call" => value == "none" || value == "auto",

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
            (json!({"tools": [{"type": "function"}]}), "tools[0]"),
            (json!({"tools": [{"type": "function", "function": {"name": "a b"}}]}), "tools[0].function.name"),
            (json!({"tool_choice": "required"}), "tool_choice"),
            (json!({"tool_choice": {"type": "function", "function": {"name": "f"}}}), "tool_choice"),
            (json!({"logit_bias": {"-1": 1}}), "logit_bias"),
            (json!({"logit_bias": {"1": 101}}), "logit_bias"),
            (json!({"grammar_path": "/etc/passwd"}), "grammar_path"),
            (json!({"chat_template_kwargs": {"messages": []}}), "chat_template_kwargs"),
            (json!({"response_format": {"type": "json_object"}, "stop": "}"}), "stop"),
            (json!({"temprature": 0}), "temprature"),
            (json!({"messages": []}), "messages"),
            (json!({"messages": [{"role": "robot", "content": "4"}]}), "messages[0].role"),
            (json!({"messages": [{"role": "assistant", "tool_calls": [{}]}]}), "messages[0].tool_calls[0]"),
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
            "presence_penalty": 1, "frequency_penalty": -1, "repeat_penalty": 1.5, "logit_bias": {"7": -2}});
        let expected = Sampling {
            temperature: 0.0,
            top_k: 0,
            top_p: 0.5,
            min_p: 0.25,
            presence_penalty: 1.0,
            frequency_penalty: -1.0,
            repetition_penalty: 1.5,
            bias: vec![(7, -2.0)],
            seed: Some(u64::MAX),
        };
        assert_eq!(validate(fields).unwrap().sampling, expected);
    }
}
