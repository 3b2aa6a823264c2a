//! Anthropic's blocks of content, as the messages of a chat.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    host::api::{body, error::ApiError, fields::RequestContext},
    shared::job::{Message, Role, ToolCall},
};

/// Claude Code puts this in its first system block. It differs in every request, and would defeat the cache.
const BILLING: &str = "x-anthropic-billing-header:";

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or an array of blocks")]
#[schema(as = AnthropicContent)]
pub(super) enum Content {
    Text(String),
    #[schema(value_type = Vec<Block>)]
    Blocks(Vec<Value>),
}

#[derive(Deserialize, ToSchema)]
#[schema(as = AnthropicBlock)]
struct Block {
    /// `text`, `image`, `document`, `search_result`, `thinking`, `tool_use` or `tool_result`. One of any
    /// other type is left out, with a warning.
    #[schema(example = "text")]
    r#type: String,
    text: Option<String>,
    thinking: Option<String>,
    /// An image is `base64` or a `url`, and a document `text` or `content`.
    source: Option<Value>,
    title: Option<String>,
    id: Option<String>,
    name: Option<String>,
    input: Option<Value>,
    tool_use_id: Option<String>,
    is_error: Option<bool>,
    /// Of a tool's result or a search result: a string, or blocks.
    content: Option<Value>,
}

pub(super) struct Conversation<'a> {
    pub messages: Vec<Message>,
    pub context: &'a mut RequestContext,
}

impl Conversation<'_> {
    pub(super) async fn instruct(&mut self, mut system: Content) -> Result<(), ApiError> {
        if let Content::Blocks(blocks) = &mut system {
            blocks.retain(|block| !block["text"].as_str().is_some_and(|text| text.starts_with(BILLING)));
        }
        self.add(Role::System, system, "system").await?;
        self.messages.retain(|message| *message != Message::new(Role::System));
        Ok(())
    }

    /// A user's turn holds the results of tools, which to a template are messages of their own before it.
    pub(super) async fn add(&mut self, role: Role, content: Content, path: &str) -> Result<(), ApiError> {
        // Turns of one role that follow each other are one.
        let mut message =
            self.messages.pop_if(|last| last.role == role).unwrap_or_else(|| Message::new(role));
        let count = self.messages.len();
        self.fill(&mut message, content, path).await?;
        if self.messages.len() == count || message != Message::new(role) {
            self.messages.push(message);
        }
        Ok(())
    }

    async fn fill(&mut self, message: &mut Message, content: Content, path: &str) -> Result<(), ApiError> {
        match content {
            Content::Text(text) => message.push_text(&text),
            Content::Blocks(blocks) => {
                for (index, block) in blocks.into_iter().enumerate() {
                    let path = format!("{path}[{index}]");
                    Box::pin(self.add_block(message, body::from_value(block, &path)?, path)).await?;
                }
            }
        }
        Ok(())
    }

    /// Adds the content within the block at `path`.
    async fn fill_from(
        &mut self,
        message: &mut Message,
        content: Option<Value>,
        path: &str,
    ) -> Result<(), ApiError> {
        let path = format!("{path}.content");
        let Some(content) = content else { return Ok(()) };
        self.fill(message, body::from_value(content, &path)?, &path).await
    }

    async fn add_block(&mut self, message: &mut Message, block: Block, path: String) -> Result<(), ApiError> {
        let missing = |name: &str| ApiError::invalid(&format!("{path}.{name}"), "is required");
        let mut source = block.source.unwrap_or_default();
        let text = |name: &str| source[name].as_str().ok_or_else(|| missing(&format!("source.{name}")));
        if let Some(title) = &block.title {
            message.push_text(title);
        }
        match (block.r#type.as_str(), source["type"].as_str().unwrap_or_default()) {
            ("text", _) => message.push_text(&block.text.ok_or_else(|| missing("text"))?),
            ("image", "base64") => {
                message.attach(self.context.fetcher.encoded_image(path.clone(), text("data")?)?)
            }
            ("image", "url") => {
                message.attach(self.context.fetcher.image(path.clone(), text("url")?, None).await?)
            }
            ("document", "text") => message.push_text(text("data")?),
            ("document", "content") => self.fill_from(message, Some(source["content"].take()), &path).await?,
            ("image" | "document", _) => {
                let complaint =
                    "must be an image as `base64` or a `url`, or a document as `text` or `content`";
                return Err(ApiError::invalid(&format!("{path}.source"), complaint));
            }
            ("search_result", _) => self.fill_from(message, block.content, &path).await?,
            ("thinking", _) => {
                *message.reasoning_content.get_or_insert_default() += &block.thinking.unwrap_or_default()
            }
            // It is encrypted for another server.
            ("redacted_thinking", _) => {}
            ("tool_use", _) if message.role == Role::Assistant => message.tool_calls.push(ToolCall {
                id: block.id.ok_or_else(|| missing("id"))?,
                name: block.name.ok_or_else(|| missing("name"))?,
                arguments: block.input.map(|input| input.to_string()).unwrap_or_default(),
            }),
            ("tool_result", _) if message.role == Role::User => {
                let tool_call_id = Some(block.tool_use_id.ok_or_else(|| missing("tool_use_id"))?);
                let lead = if block.is_error == Some(true) { "Error:" } else { "" };
                let mut result = Message { tool_call_id, ..Message::text(Role::Tool, lead) };
                self.fill_from(&mut result, block.content, &path).await?;
                self.messages.push(result);
            }
            ("tool_use", _) => return Err(ApiError::invalid(&path, "belongs in an assistant's message")),
            ("tool_result", _) => return Err(ApiError::invalid(&path, "belongs in a user's message")),
            (other, _) => self.context.warnings.ignore_type(&path, other)?,
        }
        Ok(())
    }
}
