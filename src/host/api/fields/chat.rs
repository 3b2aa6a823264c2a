//! Makes a chat of what any dialect has read.

use serde_json::Value;

use super::{
    reasoning::Reasoning,
    settings::Generation,
    tools::{ToolChoice, Toolbox},
};
use crate::{
    host::{
        api::{error::ApiError, limits},
        error::at_most,
    },
    shared::job::{Answer, Chat, Message, PromptInput, Role},
};

pub(crate) struct ChatFields {
    pub messages: Vec<Message>,
    pub tools: Toolbox,
    pub choice: ToolChoice,
    pub parallel_calls: bool,
    /// What binds an answer that is no call.
    pub text: Answer,
    pub reasoning: Reasoning,
    pub separate_reasoning: bool,
    /// Whether no new turn is opened. By default, a reply that the last message begins is continued.
    pub continues: Option<bool>,
    pub closes_last_turn: bool,
}

impl ChatFields {
    pub(crate) fn new(messages: Vec<Message>, reasoning: Reasoning) -> Self {
        Self {
            messages,
            tools: Toolbox::default(),
            choice: ToolChoice::Auto,
            parallel_calls: true,
            text: Answer::Free,
            reasoning,
            separate_reasoning: true,
            continues: None,
            closes_last_turn: false,
        }
    }

    /// Makes the chat the request's prompt.
    pub(crate) fn put_in(self, generation: &mut Generation) -> Result<(), ApiError> {
        at_most("messages", self.messages.len(), limits::MESSAGES, "messages")?;
        let (param, rule) = match &self.text {
            Answer::Schema(schema) => ("response_format", schema.as_str()),
            Answer::Grammar(grammar) => ("grammar", grammar.as_str()),
            Answer::Regex(regex) => ("structured_outputs", regex.as_str()),
            Answer::Free | Answer::Call(_) => ("", ""),
        };
        at_most(param, rule.len(), limits::SCHEMA_BYTES, "bytes of rules")?;
        let (tools, answer) = self.tools.choose(self.choice, self.text)?;
        let mut chat = Chat {
            tools,
            answer,
            parallel_calls: self.parallel_calls,
            closes_last_turn: self.closes_last_turn,
            reasoning_budget: self.reasoning.budget,
            separate_reasoning: self.separate_reasoning,
            variables: Value::from(self.reasoning.variables).to_string(),
            ..Chat::new(self.messages)
        };
        chat.continues = self.continues.unwrap_or(chat.has_begun_reply());
        generation.request.model.think = self.reasoning.think;
        generation.request.inputs = vec![PromptInput::Chat(chat.into())];
        Ok(())
    }
}

pub(crate) fn role(name: &str, param: &str) -> Result<Role, ApiError> {
    match name {
        "system" => Ok(Role::System),
        "developer" => Ok(Role::Developer),
        "user" => Ok(Role::User),
        "assistant" => Ok(Role::Assistant),
        "tool" | "function" => Ok(Role::Tool),
        _ => Err(ApiError::invalid(
            param,
            format_args!("must be system, developer, user, assistant or tool, not `{name}`"),
        )),
    }
}
