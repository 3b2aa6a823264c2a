//! A response's input items, as the messages of a chat.

use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::tools::joined;
use crate::{
    host::{
        api::{
            body,
            error::ApiError,
            fields::{Fetcher, RequestContext, role},
            limits,
            openai::chat::InputAudio,
        },
        error::at_most,
    },
    shared::job::{Message, Role, ToolCall},
};

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string or an array of items")]
pub(in crate::host::api::openai) enum Input {
    Text(String),
    #[schema(value_type = Vec<InputItem>)]
    Items(Vec<Value>),
}

#[derive(Deserialize, ToSchema)]
struct InputItem {
    /// `message`, `reasoning`, `function_call`, `custom_tool_call`, or either call's name with `_output`.
    #[schema(default = "message")]
    r#type: Option<String>,
    /// Of a message: `system`, `developer`, `user` or `assistant`.
    role: Option<String>,
    /// Of a message, or of reasoning.
    content: Option<InputContent>,
    /// Stands for reasoning that has no content.
    summary: Option<InputContent>,
    call_id: Option<String>,
    name: Option<String>,
    namespace: Option<String>,
    arguments: Option<String>,
    /// Of a custom tool's call. The model reads it as the one argument, `input`.
    input: Option<String>,
    /// Of a call.
    output: Option<InputContent>,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string, or an array of parts that each have a `type`")]
pub(in crate::host::api::openai) enum InputContent {
    Text(String),
    Parts(Vec<InputPart>),
}

#[derive(Deserialize, ToSchema)]
pub(in crate::host::api::openai) struct InputPart {
    /// `input_text`, `input_json`, `input_image`, `input_audio`, or a kind of text that a response gives.
    #[schema(example = "input_text")]
    r#type: String,
    #[serde(alias = "refusal")]
    text: Option<String>,
    /// A `data:` URL, or one on a host that the server allows.
    image_url: Option<String>,
    detail: Option<String>,
    input_audio: Option<InputAudio>,
    /// Of `input_json`. The model reads it as text.
    data: Option<Value>,
}

impl Input {
    pub(super) fn into_any_items(self) -> Vec<Value> {
        match self {
            Self::Text(text) => vec![json!({"role": "user", "content": text})],
            Self::Items(items) => items,
        }
    }

    /// There must be at least one.
    pub(in crate::host::api::openai) fn into_items(self) -> Result<Vec<Value>, ApiError> {
        let items = self.into_any_items();
        at_most("input", items.len(), limits::MESSAGES, "items")?;
        if items.is_empty() { Err(ApiError::invalid("input", "must not be empty")) } else { Ok(items) }
    }
}

pub(in crate::host::api::openai) async fn messages(
    items: Vec<Value>,
    context: &mut RequestContext,
) -> Result<Vec<Message>, ApiError> {
    messages_after(None, 0, items, context).await
}

/// So many of the first items are `earlier` ones, which are not in the request.
pub(super) async fn messages_after(
    instructions: Option<String>,
    earlier: usize,
    items: Vec<Value>,
    context: &mut RequestContext,
) -> Result<Vec<Message>, ApiError> {
    let instructions = instructions.filter(|instructions| !instructions.is_empty());
    let messages = Vec::from_iter(instructions.map(|instructions| Message::text(Role::System, instructions)));
    let mut conversation = Conversation { messages, context };
    for (index, item) in items.into_iter().enumerate() {
        let path = index
            .checked_sub(earlier)
            .map_or("previous_response_id".into(), |index| format!("input[{index}]"));
        match item["type"].as_str().filter(|kind| !KINDS.contains(kind)) {
            Some(kind) => {
                let reason =
                    format_args!("is of type `{kind}`, not a message, reasoning, a call or a call's output");
                conversation.context.warnings.leave_out(&path, reason)?;
            }
            None => conversation.add(body::from_value(item, &path)?, &path).await?,
        }
    }
    Ok(conversation.messages)
}

const KINDS: [&str; 7] = [
    "message",
    "reasoning",
    "function_call",
    "custom_tool_call",
    "function_call_output",
    "custom_tool_call_output",
    "item_reference",
];

struct Conversation<'a> {
    messages: Vec<Message>,
    context: &'a mut RequestContext,
}

impl Conversation<'_> {
    async fn add(&mut self, item: InputItem, path: &str) -> Result<(), ApiError> {
        let field = |name: &str| format!("{path}.{name}");
        let missing = |name: &str| ApiError::invalid(&field(name), "is required");
        match item.r#type.as_deref().unwrap_or("message") {
            "message" => {
                let role = role(&item.role.ok_or_else(|| missing("role"))?, &field("role"))?;
                let mut message = if role == Role::Assistant {
                    self.turn(|turn| turn.content.is_empty())
                } else {
                    Message::new(role)
                };
                item.content
                    .ok_or_else(|| missing("content"))?
                    .add_to(&mut message, &field("content"), &mut self.context.fetcher)
                    .await?;
                self.messages.push(message);
            }
            "reasoning" => {
                let has_text = |content: &InputContent| !matches!(content, InputContent::Parts(parts) if parts.is_empty());
                // Reasoning that is only encrypted is another server's, and says nothing here.
                let Some(content) = item.content.filter(has_text).or(item.summary).filter(has_text) else {
                    return Ok(());
                };
                let mut thought = Message::new(Role::Assistant);
                content.add_to(&mut thought, &field("content"), &mut self.context.fetcher).await?;
                self.messages.push(Message {
                    reasoning_content: Some(thought.content),
                    ..Message::new(Role::Assistant)
                });
            }
            "function_call" | "custom_tool_call" => {
                let name = joined(item.namespace.as_deref(), &item.name.ok_or_else(|| missing("name"))?);
                let id = item.call_id.ok_or_else(|| missing("call_id"))?;
                let arguments =
                    item.arguments.or(item.input.map(|input| json!({"input": input}).to_string()));
                let mut message = self.turn(|_| true);
                message.tool_calls.push(ToolCall { id, name, arguments: arguments.unwrap_or_default() });
                self.messages.push(message);
            }
            "function_call_output" | "custom_tool_call_output" => {
                let tool_call_id = Some(item.call_id.ok_or_else(|| missing("call_id"))?);
                let mut message = Message { tool_call_id, ..Message::new(Role::Tool) };
                item.output
                    .ok_or_else(|| missing("output"))?
                    .add_to(&mut message, &field("output"), &mut self.context.fetcher)
                    .await?;
                self.messages.push(message);
            }
            _ => return Err(ApiError::invalid(path, "refers to a stored item, which only a response can")),
        }
        Ok(())
    }

    /// The assistant's last message if it `goes_on`, or a new one. Reasoning, text and calls are an
    /// item each, and to a template one turn.
    fn turn(&mut self, goes_on: fn(&Message) -> bool) -> Message {
        self.messages
            .pop_if(|last| last.role == Role::Assistant && goes_on(last))
            .unwrap_or_else(|| Message::new(Role::Assistant))
    }
}

impl InputContent {
    pub(in crate::host::api::openai) async fn add_to(
        self,
        message: &mut Message,
        path: &str,
        fetcher: &mut Fetcher,
    ) -> Result<(), ApiError> {
        let parts = match self {
            Self::Text(text) => {
                message.push_text(&text);
                return Ok(());
            }
            Self::Parts(parts) => parts,
        };
        for (index, part) in parts.into_iter().enumerate() {
            let path = format!("{path}[{index}]");
            let missing = |name: &str| ApiError::invalid(&format!("{path}.{name}"), "is required");
            match part.r#type.as_str() {
                "input_text" | "output_text" | "text" | "refusal" | "reasoning_text" | "summary_text" => {
                    message.push_text(&part.text.ok_or_else(|| missing("text"))?);
                }
                "input_json" => message.push_text(&part.data.ok_or_else(|| missing("data"))?.to_string()),
                "input_image" => {
                    let url = part.image_url.ok_or_else(|| missing("image_url"))?;
                    message.attach(fetcher.image(path, &url, part.detail.as_deref()).await?);
                }
                "input_audio" => {
                    let audio = part.input_audio.ok_or_else(|| missing("input_audio"))?;
                    message.attach(fetcher.audio(path, &audio.data).await?);
                }
                other => {
                    return Err(ApiError::invalid(
                        &path,
                        format_args!(
                            "is of type `{other}`, not input_text, input_json, input_image or input_audio"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }
}
