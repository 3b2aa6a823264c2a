//! A reply that the client has begun, and that the model goes on with.

use std::mem;

use super::builder::PromptBuilder;
use crate::shared::job::{BEGUN, Chat};

/// The text at which the prompt ends. In its message, [`BEGUN`] stands for it, so that no template trims it.
pub(super) struct Begun {
    pub text: String,
    pub is_reasoning: bool,
}

impl PromptBuilder<'_> {
    /// Takes the text out of the chat's last message. If that has none, it is removed, and a new turn is opened.
    pub(super) fn take_begun(&self, chat: &mut Chat) -> Option<Begun> {
        let tags = self.reasoning_tags();
        let message = chat.messages.last_mut()?;
        let mut is_answering = !message.content.is_empty();
        // Clients begin the reasoning by typing its tag.
        if let Some((start, end)) = tags.as_ref().filter(|(start, _)| !start.is_empty())
            && let Some(typed) = message.content.strip_prefix(start)
        {
            is_answering = typed.contains(end);
            let (reasoning, content) = typed.split_once(end).unwrap_or((typed, ""));
            message.reasoning_content = Some(reasoning.trim_start().into());
            message.content = content.trim_start().into();
        }
        if is_answering {
            return Some(Begun {
                text: mem::replace(&mut message.content, BEGUN.into()),
                is_reasoning: false,
            });
        }
        if let Some(reasoning) = message.reasoning_content.as_mut().filter(|_| tags.is_some()) {
            return Some(Begun { text: mem::replace(reasoning, BEGUN.into()), is_reasoning: true });
        }
        chat.messages.pop();
        chat.continues = false;
        None
    }
}
