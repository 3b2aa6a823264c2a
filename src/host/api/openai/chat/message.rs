//! A message as clients send it.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    host::api::{
        body::{Undeclared, refuse_undeclared},
        error::ApiError,
        openai::attachments::Fetcher,
    },
    shared::job::{Message, Role, ToolCall},
};

#[derive(Deserialize, ToSchema)]
pub(super) struct ChatMessage {
    /// `system`, `developer`, `user`, `assistant` or `tool`.
    #[schema(example = "user")]
    pub role: String,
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
    /// Neighbouring texts are joined by line breaks.
    Parts(Vec<ContentPart>),
}

#[derive(Deserialize, ToSchema)]
struct ContentPart {
    /// `text`, `image_url` or `input_audio`.
    #[schema(example = "text")]
    r#type: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    image_url: Option<ImageUrl>,
    input_audio: Option<InputAudio>,
}

/// PNG, JPEG, WebP or GIF, as a `data:` URL or on a host that the server allows.
#[derive(Deserialize, ToSchema)]
#[serde(untagged)]
enum ImageUrl {
    Object {
        url: String,
        /// `low` scales it down to 512 pixels a side.
        detail: Option<String>,
    },
    Url(String),
}

/// WAV, MP3 or FLAC. The format is read from the data.
#[derive(Deserialize, ToSchema)]
pub(in crate::host::api) struct InputAudio {
    /// In base64, or a URL as for an image.
    pub data: String,
}

pub(in crate::host::api) fn role(name: &str, param: &str) -> Result<Role, ApiError> {
    match name {
        "system" => Ok(Role::System),
        "developer" => Ok(Role::Developer),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "tool" => Ok(Role::Tool),
        _ => Err(ApiError::invalid(
            param,
            format_args!("must be system, developer, user, assistant or tool, not `{name}`"),
        )),
    }
}

impl ChatMessage {
    pub(super) async fn validate(self, index: usize, fetcher: &mut Fetcher) -> Result<Message, ApiError> {
        let path = format!("messages[{index}].");
        let role = role(&self.role, &format!("{path}role"))?;
        // Clients send back what they were given, with their own bookkeeping on it.
        refuse_undeclared(&self.undeclared, &path, |name, _| {
            matches!(name, "id" | "annotations" | "cache_control" | "parsed" | "provider_specific_fields")
        })?;
        let mut message = Message {
            name: self.name,
            reasoning_content: self.reasoning_content.or(self.reasoning),
            tool_calls: self.tool_calls.into_iter().flatten().map(ToolCall::from).collect(),
            tool_call_id: self.tool_call_id,
            ..Message::new(role)
        };
        if role != Role::Assistant && !message.tool_calls.is_empty() {
            return Err(ApiError::invalid(&format!("{path}tool_calls"), "belongs in an assistant's message"));
        }
        match self.content {
            Some(Content::Text(text)) => message.content = text,
            Some(Content::Parts(parts)) => {
                for (index, part) in parts.into_iter().enumerate() {
                    part.add_to(&mut message, format!("{path}content[{index}]"), fetcher).await?;
                }
            }
            None if role == Role::Assistant => {}
            None => return Err(ApiError::invalid(&format!("{path}content"), "is required")),
        }
        Ok(message)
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
    async fn add_to(
        self,
        message: &mut Message,
        path: String,
        fetcher: &mut Fetcher,
    ) -> Result<(), ApiError> {
        let missing = ApiError::invalid(&format!("{path}.{}", self.r#type), "is required");
        match self.r#type.as_str() {
            "text" | "refusal" => message.push_text(&self.text.ok_or(missing)?),
            "image_url" => message.attach(match self.image_url.ok_or(missing)? {
                ImageUrl::Object { url, detail } => fetcher.image(path, &url, detail.as_deref()).await?,
                ImageUrl::Url(url) => fetcher.image(path, &url, None).await?,
            }),
            "input_audio" => {
                message.attach(fetcher.audio(path, &self.input_audio.ok_or(missing)?.data).await?)
            }
            other => {
                return Err(ApiError::invalid(
                    &path,
                    format_args!("is of type `{other}`, not text, image_url or input_audio"),
                ));
            }
        }
        Ok(())
    }
}
