//! A request for a response, and the chat that it comes to.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{
    input::{self, Input},
    tools::{Namespaces, ResponseTool, ResponseToolChoice, Toolbox},
};
use crate::{
    host::{
        api::{
            body::{Undeclared, refuse_undeclared},
            error::ApiError,
            openai::{
                attachments::Fetcher,
                reasoning,
                settings::{Generation, SettingsFields},
                tools,
            },
        },
        error::at_least_one,
        registry::Caller,
    },
    shared::job::{Chat, PromptInput, Sampling},
};

const LOGPROBS: &str = "message.output_text.logprobs";

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input": "Why is the sky blue?", "max_output_tokens": 64}))]
pub(crate) struct ResponseRequest {
    input: Input,
    /// Given to the model as a first, system message.
    instructions: Option<String>,
    tools: Option<Vec<ResponseTool>>,
    tool_choice: Option<ResponseToolChoice>,
    #[schema(default = true)]
    parallel_tool_calls: Option<bool>,
    text: Option<TextOptions>,
    reasoning: Option<ReasoningOptions>,
    /// The default is the setting `think`.
    enable_think: Option<bool>,
    /// Further variables for the model's template.
    #[schema(value_type = Option<Object>)]
    chat_template_kwargs: Option<Map<String, Value>>,
    /// Reasoning included. Cut to the room that the input leaves, which is also the default.
    #[schema(minimum = 1)]
    max_output_tokens: Option<usize>,
    /// Only `message.output_text.logprobs` adds anything.
    include: Option<Vec<String>>,
    #[schema(maximum = 20)]
    top_logprobs: Option<usize>,
    #[serde(flatten)]
    #[schema(value_type = SettingsFields)]
    rest: Undeclared,
}

#[derive(Default, Deserialize, ToSchema)]
struct TextOptions {
    format: Option<TextFormat>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
enum TextFormat {
    #[default]
    Text,
    JsonObject,
    /// It is always enforced, whatever `strict` says.
    JsonSchema {
        #[serde(default)]
        name: String,
        description: Option<String>,
        #[schema(value_type = Object)]
        schema: Map<String, Value>,
        strict: Option<bool>,
    },
}

/// The reasoning is given whole, and never summarised.
#[derive(Deserialize, ToSchema)]
struct ReasoningOptions {
    /// `none` turns reasoning off. Any other value goes to the template, which may have levels.
    effort: Option<String>,
}

/// What the response needs to know of its request.
pub(in crate::host::api) struct Asked {
    /// The settings that a response repeats.
    pub(super) echo: Value,
    pub(super) namespaces: Namespaces,
    pub(super) warnings: Vec<String>,
}

impl ResponseRequest {
    pub(in crate::host::api::openai) async fn validate(
        self,
        caller: Caller,
        mut fetcher: Fetcher,
    ) -> Result<(Generation, Asked), ApiError> {
        if let Some(param) = ["previous_response_id", "conversation"]
            .into_iter()
            .find(|param| self.rest.get(*param).is_some_and(|id| !id.is_null() && id != ""))
        {
            let complaint = "is not supported: nothing is stored, so send the whole conversation as `input`";
            return Err(ApiError::invalid(param, complaint).coded("unsupported_parameter"));
        }
        let mut echo = json!({
            "instructions": self.instructions,
            "tools": self.tools.as_deref().unwrap_or_default(),
            "tool_choice": self.tool_choice.as_ref().map_or(json!("auto"), |choice| json!(choice)),
            "parallel_tool_calls": self.parallel_tool_calls.unwrap_or(true),
            "max_output_tokens": self.max_output_tokens,
            "top_logprobs": self.top_logprobs.unwrap_or(0),
            "metadata": self.rest.get("metadata").filter(|metadata| metadata.is_object()).unwrap_or(&json!({})),
            "safety_identifier": self.rest.get("safety_identifier"),
            "prompt_cache_key": self.rest.get("prompt_cache_key"),
            "previous_response_id": null,
            "max_tool_calls": null,
            "truncation": "disabled",
            "service_tier": "default",
            "store": false,
            "background": false,
        });
        let mut generation = Generation::read(self.rest, caller, is_harmless)?;

        let text = self.text.unwrap_or_default();
        refuse_undeclared(&text.undeclared, "text.", |name, value| name == "verbosity" && value == "medium")?;
        let format = text.format.unwrap_or_default();
        let effort = self.reasoning.and_then(|reasoning| reasoning.effort);
        echo["text"] = json!({"format": format});
        echo["reasoning"] = json!({"effort": effort, "summary": null});
        let schema = match format {
            TextFormat::Text => None,
            TextFormat::JsonObject => Some(json!({"type": "object"})),
            TextFormat::JsonSchema { schema, .. } => Some(schema.into()),
        };
        let Toolbox { tools, namespaces, warnings } = Toolbox::new(self.tools.unwrap_or_default())?;
        let (tools, answer) =
            tools::validate(tools, self.tool_choice.map(Into::into), schema, None).map_err(in_own_terms)?;
        let (think, variables) = reasoning::validate(effort, self.enable_think, self.chat_template_kwargs)?;
        generation.request.model.think = think;
        let has_logprobs =
            self.top_logprobs > Some(0) || self.include.iter().flatten().any(|name| name == LOGPROBS);
        generation.request.top_logprobs = has_logprobs.then(|| self.top_logprobs.unwrap_or(0));
        generation.request.max_tokens = at_least_one("max_output_tokens", self.max_output_tokens)?;

        let chat = Chat {
            messages: input::messages(self.instructions, self.input, &mut fetcher).await?,
            tools,
            parallel_calls: self.parallel_tool_calls.unwrap_or(true),
            answer,
            think: true,
            separate_reasoning: true,
            variables,
        };
        generation.request.inputs = vec![PromptInput::Chat(chat.into())];
        Ok((generation, Asked { echo, namespaces, warnings }))
    }
}

impl Asked {
    /// A response states the settings that it is sampled with.
    pub(super) fn echo_sampling(&mut self, sampling: &Sampling) {
        for (name, value) in [
            ("temperature", sampling.temperature),
            ("top_p", sampling.top_p),
            ("presence_penalty", sampling.presence_penalty),
            ("frequency_penalty", sampling.frequency_penalty),
        ] {
            // By way of its text, 0.8 stays 0.8.
            self.echo[name] = value.to_string().parse().unwrap_or_default();
        }
    }
}

fn is_harmless(name: &str, value: &Value) -> bool {
    match name {
        // `max_tool_calls` is for hosted tools. An input that `truncation` would cut is refused for its length.
        "client_metadata" | "max_tool_calls" | "truncation" => true,
        "background" => value == false,
        _ => false,
    }
}

/// An error about a chat's field, under the name that the field has here.
pub(in crate::host::api::openai) fn in_own_terms(error: impl Into<ApiError>) -> ApiError {
    error.into().renamed("messages", "input").renamed("response_format", "text.format")
}
