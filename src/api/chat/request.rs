//! A chat request as clients send it, and the checks that make it valid.

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{geniex, message::ChatMessage};
use crate::{
    api::{
        attachments::Fetcher,
        body::{Undeclared, within},
        error::ApiError,
        limits, logprobs, reasoning,
        reply::Generation,
        settings::{Settings, SettingsFields, token_limit},
        target::Target,
        tools::{self, ChatTool, ResponseFormat, ToolChoice},
    },
    protocol::{Chat, Draft, Wants},
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"messages": [{"role": "user", "content": "Why is the sky blue?"}], "max_tokens": 64}))]
pub(in crate::api) struct ChatRequest {
    messages: Option<Vec<ChatMessage>>,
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

    /// Cut to the room that the prompt leaves, which is also the default.
    #[schema(minimum = 1)]
    max_completion_tokens: Option<usize>,
    /// The older spelling. If both are given, `max_completion_tokens` counts.
    #[schema(minimum = 1)]
    max_tokens: Option<usize>,
    /// The choices. They share one prefill.
    #[schema(default = 1, minimum = 1, maximum = 128)]
    n: Option<usize>,
    logprobs: Option<bool>,
    /// With `logprobs`, the likeliest tokens to give at each place.
    #[schema(maximum = 20)]
    top_logprobs: Option<usize>,
    /// GenieX's way to ask for a `json_object`.
    enable_json: Option<bool>,
    /// Scale images down to this longest side, in pixels. 0 leaves them.
    image_max_length: Option<u32>,
    #[serde(flatten)]
    #[schema(value_type = SettingsFields)]
    rest: Undeclared,
}

impl ChatRequest {
    /// The model to load, if that is all that is asked.
    pub(super) fn warm_up(&self, headers: &HeaderMap) -> Result<Option<Target>, ApiError> {
        let roles = Vec::from_iter(self.messages.iter().flatten().map(|message| message.role.as_str()));
        let target = || Ok(Settings::read(self.rest.clone(), is_harmless)?.target);
        geniex::is_warm_up(&roles, headers, &self.rest).then(target).transpose()
    }

    pub(in crate::api) async fn validate(
        mut self,
        headers: &HeaderMap,
        mut fetcher: Fetcher,
    ) -> Result<Generation, ApiError> {
        geniex::drop_unset(headers, &mut self.rest);
        let settings = Settings::read(std::mem::take(&mut self.rest), is_harmless)?;
        let n = within("n", self.n, 1..=limits::CHOICES, 1)?;
        let max_tokens = token_limit("max_completion_tokens", self.max_completion_tokens)?
            .or(token_limit("max_tokens", self.max_tokens)?);
        let wants = match (self.logprobs, self.top_logprobs) {
            (Some(true), top) => logprobs::wanted("top_logprobs", top, false)?,
            (_, None | Some(0)) => Wants::TextAlone,
            _ => return Err(ApiError::invalid("top_logprobs", "needs `logprobs` to be true")),
        };
        fetcher.longest_side = self.image_max_length.filter(|&side| side > 0);
        let chat = self.chat(fetcher).await?;
        settings.check_against(&chat)?;
        Ok(Generation { settings, drafts: vec![Draft::Chat(chat.into())], n, max_tokens, wants })
    }

    async fn chat(self, mut fetcher: Fetcher) -> Result<Chat, ApiError> {
        limits::at_most(
            "messages",
            self.messages.as_ref().map_or(0, Vec::len),
            limits::MESSAGES,
            "messages",
        )?;
        let mut tools = Vec::new();
        for tool in self.tools.into_iter().flatten() {
            tools.push(tool.validate(&tools)?);
        }
        let any_object =
            (self.enable_json == Some(true)).then_some(ResponseFormat::JsonObject { schema: None });
        let schema = self.response_format.or(any_object).and_then(ResponseFormat::schema);
        let (tools, answer) = tools::validate(tools, self.tool_choice, schema, self.grammar)?;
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
        let (think, variables) =
            reasoning::validate(self.reasoning_effort, self.enable_think, self.chat_template_kwargs)?;
        let mut messages = Vec::new();
        for message in self.messages.into_iter().flatten() {
            messages.push(message.validate(messages.len(), &mut fetcher).await?);
        }
        if messages.is_empty() {
            return Err(ApiError::invalid("messages", "must not be empty"));
        }
        let parallel_calls = self.parallel_tool_calls.unwrap_or(true);
        Ok(Chat { messages, tools, parallel_calls, answer, think, separate_reasoning, variables })
    }
}

/// Whether a field that is not implemented leaves the answer as it would be without it.
fn is_harmless(name: &str, value: &Value) -> bool {
    match name {
        "function_call" => value == "none" || value == "auto",
        "modalities" => *value == json!(["text"]),
        "verbosity" => value == "medium",
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::{api::body, protocol::SamplingChoices};

    fn validate(fields: Value) -> Result<Settings, Value> {
        let mut request = json!({"messages": [{"role": "user", "content": "Hi"}]});
        request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let validate = |request: ChatRequest| {
            request.validate(&HeaderMap::new(), Fetcher::new([].into())).now_or_never().unwrap()
        };
        let generation = body::parse(request.to_string().as_bytes()).and_then(validate);
        generation.map(|generation| generation.settings).map_err(|error| json!(error))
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
            (json!({"n": 0}), "n"),
            (json!({"ngl": "all"}), "ngl"),
            (json!({"top_logprobs": 2}), "top_logprobs"),
            (json!({"logprobs": true, "top_logprobs": 21}), "top_logprobs"),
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
            (user(json!([{"type": "image_url"}])), "messages[0].content[0].image_url"),
            (user(json!([{"type": "file"}])), "messages[0].content[0]"),
        ] {
            assert_eq!(validate(fields).unwrap_err()["error"]["param"], param);
        }
    }

    #[test]
    fn fields_that_ask_for_nothing_are_accepted() {
        let fields = json!({"n": 1, "tools": [], "logit_bias": {}, "logprobs": false, "audio": null, "user": "u", "top_p": null});
        assert_eq!(validate(fields).unwrap().sampling, SamplingChoices::default());
    }

    #[test]
    fn every_sampling_field_reaches_the_job() {
        let fields = json!({"temperature": 0, "top_k": -1, "top_p": 0.5, "min_p": 0.25, "seed": -1,
            "presence_penalty": 1, "frequency_penalty": -1, "repeat_penalty": 1.5, "logit_bias": {"7": -2}});
        let expected = SamplingChoices {
            temperature: Some(0.0),
            top_k: Some(0),
            top_p: Some(0.5),
            min_p: Some(0.25),
            presence_penalty: Some(1.0),
            frequency_penalty: Some(-1.0),
            repetition_penalty: Some(1.5),
            repetition_window: None,
        };
        let Settings { sampling, bias, seed, .. } = validate(fields).unwrap();
        assert_eq!((sampling, bias, seed), (expected, vec![(7, -2.0)], Some(u64::MAX)));
    }
}
