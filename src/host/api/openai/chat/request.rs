//! A chat request as clients send it, and the checks that make it valid.

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{format::FormatFields, geniex, message::ChatMessage};
use crate::host::{
    api::{
        body::Undeclared,
        error::ApiError,
        fields::{
            ChatFields, ChatTool, Function, Generation, ReasoningFields, RequestContext, SettingsFields,
            ToolChoice, Toolbox,
        },
        limits,
    },
    error::{at_most, within},
    registry::ModelChoice,
    service::MAX_CHOICES,
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"messages": [{"role": "user", "content": "Why is the sky blue?"}], "max_tokens": 64}))]
pub(crate) struct ChatRequest {
    messages: Option<Vec<ChatMessage>>,
    tools: Option<Vec<ChatTool>>,
    tool_choice: Option<ChatToolChoice>,
    #[schema(default = true)]
    parallel_tool_calls: Option<bool>,
    /// The older form of `tools`. The reply then has a `function_call` too.
    functions: Option<Vec<Function>>,
    /// The older form of `tool_choice`.
    function_call: Option<ChatToolChoice>,
    /// Whether the reply goes on from the last message. By default it does if that is the assistant's, with
    /// no calls, and the answer is free.
    continue_final_message: Option<bool>,
    /// The opposite of `continue_final_message`. If both are false, the last turn is closed and none is opened.
    add_generation_prompt: Option<bool>,
    /// `none` leaves reasoning in `content`. `auto`, `deepseek` and `deepseek-legacy` put it in `reasoning_content`.
    #[schema(default = "auto")]
    reasoning_format: Option<String>,
    /// Given to the model's template, under this name.
    documents: Option<Vec<Value>>,

    /// The choices. They share one prefill.
    #[schema(default = 1, minimum = 1, maximum = 128)]
    n: Option<usize>,
    logprobs: Option<bool>,
    /// With `logprobs`, the likeliest tokens to give at each place.
    #[schema(maximum = 20)]
    top_logprobs: Option<usize>,
    /// Scale images down to this longest side, in pixels. 0 leaves them.
    image_max_length: Option<u32>,
    #[serde(flatten)]
    #[schema(value_type = ChatSettings)]
    rest: Undeclared,
}

/// It only describes the fields that are read from the rest of a request.
#[derive(ToSchema)]
#[expect(dead_code)]
struct ChatSettings {
    #[serde(flatten)]
    format: FormatFields,
    #[serde(flatten)]
    reasoning: ReasoningFields,
    #[serde(flatten)]
    settings: SettingsFields,
}

/// `auto`, `none`, `required`, a function by name, or `allowed_tools`.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected auto, none, required, a function with a name, or allowed_tools")]
enum ChatToolChoice {
    Mode(String),
    Named(NamedTool),
    Allowed { allowed_tools: AllowedTools },
    Bare(FunctionName),
    Typed { r#type: String },
}

#[derive(Deserialize, ToSchema)]
struct NamedTool {
    function: FunctionName,
}

#[derive(Deserialize, ToSchema)]
struct FunctionName {
    name: String,
}

#[derive(Deserialize, ToSchema)]
struct AllowedTools {
    /// `auto` or `required`.
    mode: String,
    tools: Vec<NamedTool>,
}

impl ChatToolChoice {
    fn read(self) -> Result<ToolChoice, ApiError> {
        match self {
            Self::Mode(mode) | Self::Typed { r#type: mode } => ToolChoice::of_mode(&mode),
            Self::Named(NamedTool { function }) | Self::Bare(function) => {
                Ok(ToolChoice::Named(function.name))
            }
            Self::Allowed { allowed_tools } => Ok(ToolChoice::Among {
                names: allowed_tools.tools.into_iter().map(|tool| tool.function.name).collect(),
                is_required: allowed_tools.mode == "required",
            }),
        }
    }
}

impl ChatRequest {
    /// Whether its client knows only the older form of tools.
    pub(super) fn has_functions(&self) -> bool {
        self.tools.is_none() && self.functions.as_ref().is_some_and(|functions| !functions.is_empty())
    }

    /// The model to load, if that is all that is asked.
    pub(super) fn warm_up(
        &self,
        headers: &HeaderMap,
        context: &mut RequestContext,
    ) -> Result<Option<ModelChoice>, ApiError> {
        let roles = Vec::from_iter(self.messages.iter().flatten().map(|message| message.role.as_str()));
        if !geniex::is_warm_up(&roles, headers, &self.rest) {
            return Ok(None);
        }
        let mut rest = self.rest.clone();
        FormatFields::take(&mut rest)?;
        ReasoningFields::take(&mut rest)?;
        Ok(Some(Generation::read(rest, context, |_, _| false)?.request.model))
    }

    pub(in crate::host::api) async fn validate(
        mut self,
        headers: &HeaderMap,
        context: &mut RequestContext,
    ) -> Result<Generation, ApiError> {
        let has_functions = self.has_functions();
        geniex::drop_unset(headers, &mut self.rest);
        let text = FormatFields::take(&mut self.rest)?;
        let mut reasoning = ReasoningFields::take(&mut self.rest)?;
        reasoning.variables.extend(self.documents.map(|documents| ("documents".into(), documents.into())));
        let mut generation = Generation::read(self.rest, context, |_, _| false)?;
        generation.refuse_empty_reply()?;
        generation.request.n = within("n", self.n, 1..=MAX_CHOICES, 1)?;
        generation.request.top_logprobs = match (self.logprobs, self.top_logprobs) {
            (Some(true), top) => Some(top.unwrap_or(0)),
            (_, None | Some(0)) => None,
            _ => return Err(ApiError::invalid("top_logprobs", "needs `logprobs` to be true")),
        };
        let separate_reasoning = match self.reasoning_format.as_deref() {
            None | Some("auto" | "deepseek" | "deepseek-legacy" | "parsed") => true,
            Some("" | "none" | "raw") => false,
            Some(other) => {
                return Err(ApiError::invalid(
                    "reasoning_format",
                    format_args!("must be auto, none or deepseek, not `{other}`"),
                ));
            }
        };

        let mut tools = Toolbox::of_chat(self.tools, &mut context.warnings)?;
        for (index, function) in self.functions.into_iter().flatten().enumerate() {
            tools.add(function, format!("functions[{index}]"), &mut context.warnings)?;
        }
        let given = self.messages.unwrap_or_default();
        at_most("messages", given.len(), limits::MESSAGES, "messages")?;
        context.fetcher.longest_side = self.image_max_length.filter(|&side| side > 0);
        let mut messages = Vec::new();
        for message in given {
            messages.push(message.validate(messages.len(), context).await?);
        }
        let chat = ChatFields {
            tools,
            choice: self
                .tool_choice
                .or(self.function_call)
                .map_or(Ok(ToolChoice::Auto), ChatToolChoice::read)?,
            parallel_calls: self.parallel_tool_calls.unwrap_or(true) && !has_functions,
            text,
            separate_reasoning,
            continues: match self.add_generation_prompt {
                Some(false) => Some(true),
                adds => self.continue_final_message.or(adds.map(|_| false)),
            },
            closes_last_turn: self.continue_final_message == Some(false),
            ..ChatFields::new(messages, reasoning)
        };
        chat.put_in(&mut generation)?;
        Ok(generation)
    }
}
