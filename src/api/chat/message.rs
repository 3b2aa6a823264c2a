//! A message as clients send it.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    api::{
        body::{Undeclared, refuse_undeclared},
        error::ApiError,
    },
    protocol::{Message, Role, ToolCall},
};

#[derive(Deserialize, ToSchema)]
pub(super) struct ChatMessage {
    /// `system`, `developer`, `user`, `assistant` or `tool`.
    #[schema(example = "user")]
    role: String,
    /// Only an assistant's may be null.
    content: Option<Content>,
    name: Option<String>,
    /// Some clients send it back as `reasoning`, or as both.
    reasoning_content: Option<String>,
    reasoning: Option<String>,
    /// An assistant's.
    tool_calls: Option<Vec<EarlierCall>>,
    /// Of a tool's result.
    tool_call_id: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct EarlierCall {
    id: Option<String>,
    function: EarlierFunction,
}

#[derive(Deserialize, ToSchema)]
struct EarlierFunction {
    name: String,
    /// JSON in a string, or as it is.
    #[serde(default)]
    arguments: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string, or an array of parts that each have a `type`")]
enum Content {
    Text(String),
    /// Joined by line breaks.
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize, ToSchema)]
struct ContentPart {
    #[schema(example = "text")]
    r#type: String,
    text: Option<String>,
}

impl ChatMessage {
    pub(super) fn validate(self, index: usize) -> Result<Message, ApiError> {
        let path = format!("messages[{index}].");
        let role = match self.role.as_str() {
            "system" => Role::System,
            "developer" => Role::Developer,
            "user" => Role::User,
            "assistant" => Role::Assistant,
            "tool" => Role::Tool,
            other => {
                let complaint = format!("must be system, developer, user, assistant or tool, not `{other}`");
                return Err(ApiError::invalid(&format!("{path}role"), complaint));
            }
        };
        // Clients send back what they were given, with their own bookkeeping on it.
        refuse_undeclared(&self.undeclared, &path, |name, _| {
            matches!(name, "id" | "annotations" | "cache_control" | "parsed" | "provider_specific_fields")
        })?;
        let content = match self.content {
            Some(Content::Text(text)) => text,
            Some(Content::Parts(parts)) => {
                let texts = parts
                    .into_iter()
                    .enumerate()
                    .map(|(index, part)| part.text(&format!("{path}content[{index}]")));
                texts.collect::<Result<Vec<_>, _>>()?.join("\n")
            }
            None if role == Role::Assistant => String::new(),
            None => return Err(ApiError::invalid(&format!("{path}content"), "is required")),
        };
        let tool_calls: Vec<_> = self.tool_calls.into_iter().flatten().map(ToolCall::from).collect();
        if role != Role::Assistant && !tool_calls.is_empty() {
            return Err(ApiError::invalid(&format!("{path}tool_calls"), "belongs in an assistant's message"));
        }
        let reasoning_content = self.reasoning_content.or(self.reasoning);
        Ok(Message {
            role,
            content,
            name: self.name,
            reasoning_content,
            tool_calls,
            tool_call_id: self.tool_call_id,
        })
    }
}

impl From<EarlierCall> for ToolCall {
    fn from(EarlierCall { id, function }: EarlierCall) -> Self {
        let arguments = match function.arguments {
            Value::String(json) => json,
            Value::Null => String::new(),
            value => value.to_string(),
        };
        Self { id: id.unwrap_or_default(), name: function.name, arguments }
    }
}

impl ContentPart {
    fn text(self, path: &str) -> Result<String, ApiError> {
        if self.r#type != "text" {
            return Err(ApiError::invalid(
                path,
                format_args!("is of type `{}`, and only `text` is supported", self.r#type),
            ));
        }
        self.text.ok_or_else(|| ApiError::invalid(&format!("{path}.text"), "is required"))
    }
}
