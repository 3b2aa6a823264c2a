//! A request for a response, and the chat that it comes to.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{
    history::History,
    input::{self, Input},
    tools::{self, Callees, ResponseTool, ResponseToolChoice},
};
use crate::{
    host::api::{
        app::App,
        body::Undeclared,
        error::ApiError,
        fields::{ChatFields, Generation, ReasoningFields, RequestContext, SettingsFields, ToolChoice},
    },
    shared::job::{Answer, Sampling},
};

const LOGPROBS: &str = "message.output_text.logprobs";

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input": "Why is the sky blue?", "max_output_tokens": 64}))]
pub(crate) struct ResponseRequest {
    input: Option<Input>,
    /// A stored response, whose input and output come before `input`. Its instructions do not.
    previous_response_id: Option<String>,
    #[schema(default = true)]
    store: Option<bool>,
    /// Given to the model as a first, system message.
    instructions: Option<String>,
    tools: Option<Vec<ResponseTool>>,
    tool_choice: Option<ResponseToolChoice>,
    #[schema(default = true)]
    parallel_tool_calls: Option<bool>,
    text: Option<TextOptions>,
    /// Reasoning included. Cut to the room that the input leaves, which is also the default.
    max_output_tokens: Option<i64>,
    /// Only `message.output_text.logprobs` adds anything.
    include: Option<Vec<String>>,
    #[schema(maximum = 20)]
    top_logprobs: Option<usize>,
    #[serde(flatten)]
    #[schema(value_type = ResponseSettings)]
    rest: Undeclared,
}

/// It only describes the fields that are read from the rest of a request.
#[derive(ToSchema)]
#[expect(dead_code)]
struct ResponseSettings {
    #[serde(flatten)]
    reasoning: ReasoningFields,
    #[serde(flatten)]
    settings: SettingsFields,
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

/// What the response needs to know of its request.
pub(in crate::host::api) struct Asked {
    /// The settings that a response repeats.
    pub(super) echo: Value,
    pub(super) callees: Callees,
    /// `None` if the response is not to be stored.
    pub(super) history: Option<History>,
}

impl ResponseRequest {
    pub(in crate::host::api::openai) async fn validate(
        mut self,
        app: &App,
        context: &mut RequestContext,
    ) -> Result<(Generation, Asked), ApiError> {
        if self.rest.contains_key("prompt") {
            return Err(ApiError::unsupported("prompt"));
        }
        if self.store == Some(true) && !app.responses.is_on() {
            context.warnings.leave_out("store", "needs a `--response-memory` above 0")?;
        }
        let is_stored = self.store != Some(false) && app.responses.is_on();
        let previous = self.previous_response_id.filter(|id| !id.is_empty());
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
            "previous_response_id": previous,
            "max_tool_calls": null,
            "truncation": "disabled",
            "service_tier": "default",
            "store": is_stored,
            "background": false,
        });
        echo["reasoning"] =
            json!({"effort": self.rest.get("reasoning").map(|given| &given["effort"]), "summary": null});
        let reasoning = ReasoningFields::take(&mut self.rest)?;
        let mut generation = Generation::read(self.rest, context, is_harmless)?;
        if let Some(limit) = self.max_output_tokens {
            generation.request.max_tokens = limit.try_into().ok();
            generation.limit_param = Some("max_output_tokens");
        }
        generation.refuse_empty_reply()?;
        let has_logprobs =
            self.top_logprobs > Some(0) || self.include.iter().flatten().any(|name| name == LOGPROBS);
        generation.request.top_logprobs = has_logprobs.then(|| self.top_logprobs.unwrap_or(0));

        let text = self.text.unwrap_or_default();
        context
            .warnings
            .ignore_all(&text.undeclared, "text.", |name, value| name == "verbosity" && value == "medium")?;
        let format = text.format.unwrap_or_default();
        echo["text"] = json!({"format": format});
        let text = match format {
            TextFormat::Text => Answer::Free,
            TextFormat::JsonObject => Answer::Schema(json!({"type": "object"}).to_string()),
            TextFormat::JsonSchema { schema, .. } => Answer::Schema(Value::from(schema).to_string()),
        };
        let (tools, callees) = tools::read(self.tools.unwrap_or_default(), &mut context.warnings)?;

        let input = match self.input {
            Some(input) if previous.is_none() => input.into_items()?,
            None if previous.is_none() => return Err(ApiError::invalid("input", "is required")),
            input => input.map(Input::into_any_items).unwrap_or_default(),
        };
        // A reply that is whole is followed by a new one.
        let continues = input.last().is_some_and(|last| {
            last["role"] == "assistant" && (last["status"] == "in_progress" || last["status"] == "incomplete")
        });
        let history = History::new(&app.responses, context.caller, previous.as_deref(), input)?;
        let items = Vec::from_iter(history.items.iter().map(|item| item.value()));
        let messages = input::messages_after(self.instructions, history.own, items, context).await?;
        let chat = ChatFields {
            tools,
            choice: self.tool_choice.map_or(Ok(ToolChoice::Auto), ResponseToolChoice::read)?,
            parallel_calls: self.parallel_tool_calls.unwrap_or(true),
            text,
            continues: (!continues).then_some(false),
            ..ChatFields::new(messages, reasoning)
        };
        chat.put_in(&mut generation).map_err(in_own_terms)?;
        Ok((generation, Asked { echo, callees, history: is_stored.then_some(history) }))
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
