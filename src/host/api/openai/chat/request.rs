//! A chat request as clients send it, and the checks that make it valid.

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{geniex, message::ChatMessage};
use crate::{
    host::{
        api::{
            body::Undeclared,
            error::ApiError,
            limits,
            openai::{
                attachments::Fetcher,
                reasoning,
                settings::{Generation, SettingsFields},
                tools::{self, ChatTool, ResponseFormat, ToolChoice},
            },
        },
        error::{at_least_one, at_most, within},
        registry::{Caller, ModelChoice},
        service::MAX_CHOICES,
    },
    shared::job::{Chat, PromptInput},
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"messages": [{"role": "user", "content": "Why is the sky blue?"}], "max_tokens": 64}))]
pub(crate) struct ChatRequest {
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
    /// The default is the setting `think`.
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
    pub(super) fn warm_up(
        &self,
        headers: &HeaderMap,
        caller: Caller,
    ) -> Result<Option<ModelChoice>, ApiError> {
        let roles = Vec::from_iter(self.messages.iter().flatten().map(|message| message.role.as_str()));
        if !geniex::is_warm_up(&roles, headers, &self.rest) {
            return Ok(None);
        }
        Ok(Some(Generation::read(self.rest.clone(), caller, is_harmless)?.request.model))
    }

    pub(in crate::host::api::openai) async fn validate(
        mut self,
        headers: &HeaderMap,
        caller: Caller,
        mut fetcher: Fetcher,
    ) -> Result<Generation, ApiError> {
        geniex::drop_unset(headers, &mut self.rest);
        let mut generation = Generation::read(std::mem::take(&mut self.rest), caller, is_harmless)?;
        let request = &mut generation.request;
        request.n = within("n", self.n, 1..=MAX_CHOICES, 1)?;
        request.max_tokens = at_least_one("max_completion_tokens", self.max_completion_tokens)?
            .or(at_least_one("max_tokens", self.max_tokens)?);
        request.top_logprobs = match (self.logprobs, self.top_logprobs) {
            (Some(true), top) => Some(top.unwrap_or(0)),
            (_, None | Some(0)) => None,
            _ => return Err(ApiError::invalid("top_logprobs", "needs `logprobs` to be true")),
        };
        fetcher.longest_side = self.image_max_length.filter(|&side| side > 0);
        let (think, variables) = reasoning::validate(
            self.reasoning_effort.take(),
            self.enable_think,
            self.chat_template_kwargs.take(),
        )?;
        request.model.think = think;
        request.inputs = vec![PromptInput::Chat(self.chat(variables, fetcher).await?.into())];
        Ok(generation)
    }

    async fn chat(self, variables: String, mut fetcher: Fetcher) -> Result<Chat, ApiError> {
        at_most("messages", self.messages.as_ref().map_or(0, Vec::len), limits::MESSAGES, "messages")?;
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
        let mut messages = Vec::new();
        for message in self.messages.into_iter().flatten() {
            messages.push(message.validate(messages.len(), &mut fetcher).await?);
        }
        let parallel_calls = self.parallel_tool_calls.unwrap_or(true);
        Ok(Chat { messages, tools, parallel_calls, answer, think: true, separate_reasoning, variables })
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
