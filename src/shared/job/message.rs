//! A chat, reduced to what a template renders and what binds the reply.

use serde::{Deserialize, Serialize};

use super::Attachment;

/// Who a message is from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// The application, which instructs the model.
    System,
    /// OpenAI's newer name for instructions.
    Developer,
    /// The person who asks.
    User,
    /// The model.
    Assistant,
    /// A tool, which gives the result of a call.
    Tool,
}

/// One turn of a chat.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its text.
    pub content: String,
    /// Its images and sounds in order, each with the byte of `content` before which it stands.
    pub attachments: Vec<(usize, Attachment)>,
    /// The name of its author, for a template that shows one.
    pub name: Option<String>,
    /// The reasoning that came before a reply.
    pub reasoning_content: Option<String>,
    /// The calls that a reply made.
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool's message answers.
    pub tool_call_id: Option<String>,
}

impl Message {
    /// A message that has only text.
    pub fn text(role: Role, content: impl Into<String>) -> Self {
        Self { content: content.into(), ..Self::new(role) }
    }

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

/// A call that the model made in an earlier turn.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// The id by which the tool's message refers to it.
    pub id: String,
    /// The name of the tool.
    pub name: String,
    /// JSON, unless the call was cut off.
    pub arguments: String,
}

/// A function that the model may call.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    /// What errors call this tool.
    pub param: String,
    /// The name by which it is called.
    pub name: String,
    /// What it does, for the model to read.
    pub description: String,
    /// The JSON schema of its arguments, as text: frames cannot hold a JSON value.
    pub parameters: String,
    /// Whether the arguments of every finished call must validate against the schema.
    pub strict: bool,
}

/// What the reply is to be, after any reasoning.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    /// Text, calls of the tools, or both.
    Free,
    /// At least one call; or exactly one, of the tool at this index.
    Call(Option<usize>),
    /// JSON that validates against this schema.
    Schema(String),
    /// Text that this GBNF grammar allows.
    Grammar(String),
    /// Text that this regular expression matches whole.
    Regex(String),
}

/// A conversation, and what its next reply must be. With tools and a schema or a grammar, the reply
/// is either calls or text of that format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Chat {
    /// The turns so far.
    pub messages: Vec<Message>,
    /// The functions that the model may call.
    pub tools: Vec<Tool>,
    /// Whether one reply may make several calls.
    pub parallel_calls: bool,
    /// What the reply must be.
    pub answer: Answer,
    /// Whether a model that can reason does so, if the setting `think` lets it.
    pub think: bool,
    /// Reasoning is closed for the model after so many tokens.
    pub reasoning_budget: Option<usize>,
    /// Whether reasoning is taken out of the content.
    pub separate_reasoning: bool,
    /// Whether no new turn is opened, so that the reply goes on from the last message. The answer must be free.
    pub continues: bool,
    /// Whether a last message of the assistant's is ended as any other, although the chat `continues`.
    pub closes_last_turn: bool,
    /// A JSON object of further variables for the template.
    pub variables: String,
}

impl Chat {
    /// A chat with no tools, whose reply is free text with any reasoning apart from it.
    pub fn new(messages: Vec<Message>) -> Self {
        Self {
            messages,
            tools: Vec::new(),
            parallel_calls: true,
            answer: Answer::Free,
            think: true,
            reasoning_budget: None,
            separate_reasoning: true,
            continues: false,
            closes_last_turn: false,
            variables: "{}".into(),
        }
    }

    /// Whether it ends in a reply that the model can go on with: text or reasoning, no calls, and a free answer.
    pub(crate) fn has_begun_reply(&self) -> bool {
        let is_begun = |last: &Message| {
            last.role == Role::Assistant && last.tool_calls.is_empty() && last.attachments.is_empty()
        };
        self.answer == Answer::Free && !self.closes_last_turn && self.messages.last().is_some_and(is_begun)
    }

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
