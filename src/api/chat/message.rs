//! A message as clients send it.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    api::{
        body::{Undeclared, refuse_undeclared},
        error::ApiError,
    },
    protocol::{Message, Role},
};

#[derive(Deserialize, ToSchema)]
pub(super) struct ChatMessage {
    /// `system`, `developer`, `user` or `assistant`.
    #[schema(example = "user")]
    role: String,
    /// Only an assistant's may be null.
    content: Option<Content>,
    name: Option<String>,
    reasoning_content: Option<String>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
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
            other => {
                let complaint = format!("must be system, developer, user or assistant, not `{other}`");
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
        Ok(Message { role, content, name: self.name, reasoning_content: self.reasoning_content })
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
