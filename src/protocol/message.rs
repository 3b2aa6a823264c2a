//! A chat, reduced to what a template renders and what binds the reply.

use serde::{Deserialize, Serialize};

use super::Attachment;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    System,
    Developer,
    User,
    Assistant,
    Tool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Message {
    pub role: Role,
    pub content: String,
    /// In order, each with the byte of the content before which it stands.
    pub attachments: Vec<(usize, Attachment)>,
    pub name: Option<String>,
    pub reasoning_content: Option<String>,
    pub tool_calls: Vec<ToolCall>,
    pub tool_call_id: Option<String>,
}

impl Message {
    pub(crate) fn new(role: Role) -> Self {
        Self {
            role,
            content: String::new(),
            attachments: Vec::new(),
            name: None,
            reasoning_content: None,
            tool_calls: Vec::new(),
            tool_call_id: None,
        }
    }

    /// A line break parts it from an earlier text, unless an attachment does.
    pub(crate) fn push_text(&mut self, text: &str) {
        if self.content.len() > self.attachments.last().map_or(0, |(at, _)| *at) {
            self.content.push('\n');
        }
        self.content += text;
    }

    pub(crate) fn attach(&mut self, attachment: Attachment) {
        self.attachments.push((self.content.len(), attachment));
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON, unless the call was cut off.
    pub arguments: String,
}

/// Frames cannot hold a JSON value, so here and below one travels as text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tool {
    /// The request field that holds it.
    pub param: String,
    pub name: String,
    pub description: String,
    /// A JSON schema.
    pub parameters: String,
    /// Whether to refuse a schema that cannot be enforced whole.
    pub strict: bool,
}

/// What the reply is to be, after any reasoning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// Text, calls of the tools, or both.
    Free,
    /// At least one call; or exactly one, of the tool at this index.
    Call(Option<usize>),
    Schema(String),
    /// In GBNF.
    Grammar(String),
}

/// With tools and a schema or a grammar, the reply is either calls or that.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Chat {
    pub messages: Vec<Message>,
    pub tools: Vec<Tool>,
    pub parallel_calls: bool,
    pub answer: Answer,
    pub think: bool,
    /// Whether reasoning is taken out of the content.
    pub separate_reasoning: bool,
    /// A JSON object of further variables for the template.
    pub variables: String,
}

impl Chat {
    pub(super) fn text_bytes(&self) -> usize {
        let messages = self.messages.iter().flat_map(|message| {
            let calls = message.tool_calls.iter().flat_map(|call| [&call.id, &call.name, &call.arguments]);
            let rest = [&message.name, &message.reasoning_content, &message.tool_call_id];
            calls.chain(rest.into_iter().flatten()).chain([&message.content])
        });
        let tools = self.tools.iter().flat_map(|tool| [&tool.description, &tool.parameters]);
        messages.chain(tools).chain([&self.variables]).map(String::len).sum()
    }
}

/// Why a prompt cannot be prepared.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    /// The request field at fault.
    pub param: String,
    pub cause: String,
}

impl Refusal {
    pub(crate) fn new(param: impl Into<String>, cause: impl ToString) -> Self {
        Self { param: param.into(), cause: cause.to_string() }
    }
}
