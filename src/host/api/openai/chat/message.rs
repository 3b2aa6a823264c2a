//! A message as clients send it.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    host::api::{
        body::Undeclared,
        error::ApiError,
        fields::{RequestContext, role},
    },
    shared::job::{Message, Role, ToolCall},
};

#[derive(Deserialize, ToSchema)]
pub(super) struct ChatMessage {
    /// `system`, `developer`, `user`, `assistant` or `tool`.
    #[schema(example = "user")]
    pub role: String,
    /// Only an assistant's or a tool's may be null.
    content: Option<Content>,
    name: Option<String>,
    /// Clients also send it back as `reasoning`, `reasoning_text`, `reasoning_details`, `thinking` or
    /// `thinking_blocks`, or as a part of the content.
    reasoning_content: Option<String>,
    /// An assistant's. It counts as content.
    refusal: Option<String>,
    /// An assistant's.
    tool_calls: Option<Vec<EarlierCall>>,
    /// The older form of `tool_calls`.
    function_call: Option<EarlierFunction>,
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
#[serde(untagged)]
enum Content {
    Text(String),
    /// Neighbouring texts are joined by line breaks.
    Parts(Vec<ContentPart>),
    /// A tool's result that was not made a string. The model reads it as JSON.
    Json(Value),
}

#[derive(Deserialize, ToSchema)]
struct ContentPart {
    /// `text`, `image_url` or `input_audio`.
    #[schema(example = "text")]
    r#type: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    /// Of a part of type `thinking`.
    thinking: Option<Value>,
    image_url: Option<ImageUrl>,
    input_audio: Option<InputAudio>,
}

/// PNG, JPEG, WebP, GIF or BMP, as a `data:` URL or on a host that the server allows.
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

const OTHER_REASONING: [&str; 5] =
    ["reasoning", "reasoning_text", "thinking", "reasoning_details", "thinking_blocks"];
/// Clients send back what they were given, with their own bookkeeping on it.
const BOOKKEEPING: [&str; 5] = ["id", "annotations", "cache_control", "parsed", "provider_specific_fields"];

/// The text of reasoning that is a string, or a list of blocks. A block that is only encrypted has none.
fn text_of(reasoning: &Value) -> String {
    match reasoning {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => blocks.iter().map(text_of).collect(),
        block => ["text", "thinking", "summary"]
            .iter()
            .find_map(|key| block.get(key))
            .map(text_of)
            .unwrap_or_default(),
    }
}

impl ChatMessage {
    pub(super) async fn validate(
        self,
        index: usize,
        context: &mut RequestContext,
    ) -> Result<Message, ApiError> {
        let path = format!("messages[{index}].");
        let role = role(&self.role, &format!("{path}role"))?;
        let is_read = |name: &str, _: &Value| OTHER_REASONING.contains(&name) || BOOKKEEPING.contains(&name);
        context.warnings.ignore_all(&self.undeclared, &path, is_read)?;
        let others = OTHER_REASONING.iter().filter_map(|name| self.undeclared.get(*name)).map(text_of);
        let older_call = self.function_call.map(|function| vec![EarlierCall { id: None, function }]);
        let calls = self.tool_calls.filter(|calls| !calls.is_empty()).or(older_call);
        let mut message = Message {
            name: self.name,
            reasoning_content: self.reasoning_content.into_iter().chain(others).find(|text| !text.is_empty()),
            tool_calls: calls.into_iter().flatten().map(ToolCall::from).collect(),
            tool_call_id: self.tool_call_id,
            ..Message::new(role)
        };
        if role != Role::Assistant && !message.tool_calls.is_empty() {
            return Err(ApiError::invalid(&format!("{path}tool_calls"), "belongs in an assistant's message"));
        }
        let refuse = |complaint| Err(ApiError::invalid(&format!("{path}content"), complaint));
        match self.content.or(self.refusal.map(Content::Text)) {
            Some(Content::Text(text)) => message.content = text,
            Some(Content::Parts(parts)) => {
                for (index, part) in parts.into_iter().enumerate() {
                    part.add_to(&mut message, format!("{path}content[{index}]"), context).await?;
                }
            }
            Some(Content::Json(result)) if role == Role::Tool => message.content = result.to_string(),
            Some(Content::Json(_)) => {
                return refuse("must be a string, or an array of parts that each have a `type`");
            }
            None if matches!(role, Role::Assistant | Role::Tool) => {}
            None => return refuse("is required"),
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
        context: &mut RequestContext,
    ) -> Result<(), ApiError> {
        let fetcher = &mut context.fetcher;
        let missing = ApiError::invalid(&format!("{path}.{}", self.r#type), "is required");
        match self.r#type.as_str() {
            "text" | "refusal" | "input_text" | "output_text" => {
                message.push_text(&self.text.ok_or(missing)?)
            }
            "thinking" | "reasoning" => {
                let text = self.thinking.as_ref().map(text_of).or(self.text);
                *message.reasoning_content.get_or_insert_default() += &text.unwrap_or_default();
            }
            "redacted_thinking" => {}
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
