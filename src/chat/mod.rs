//! Turns messages into the tokens of a prompt, with the model's own template.

mod control;

use llama_cpp_2::{token::LlamaToken, token_type::LlamaTokenAttr};
use serde_json::{Value, json};

use self::control::{ControlToken, ControlTokens, Segment};
use crate::{
    llama::{LlamaError, Model, Template},
    protocol::{Message, Prompt, Token},
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ChatError {
    #[error("the model's chat template cannot be parsed: {0}")]
    BrokenTemplate(LlamaError),
    #[error("the model's chat template refused the messages: {0}")]
    Refused(String),
    #[error("the messages use every private-use character, and one is needed to render them")]
    NoFreeMarker,
}

pub(crate) struct Prompter<'model> {
    model: &'model Model,
    /// A broken template fails chats alone: the model can still be measured.
    template: Result<Template, LlamaError>,
    control: ControlTokens,
}

impl<'model> Prompter<'model> {
    pub(crate) fn new(model: &'model Model) -> Self {
        let vocabulary = model.vocab();
        let control = vocabulary.tokens().filter_map(|token| {
            let attributes = vocabulary.attr(token);
            attributes.intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown).then_some(ControlToken {
                id: token.0,
                text: vocabulary.text(token)?.to_str().ok()?.into(),
                strips_left: attributes.contains(LlamaTokenAttr::LStrip),
                strips_right: attributes.contains(LlamaTokenAttr::RStrip),
            })
        });
        Self { model, template: Template::new(model), control: ControlTokens::new(control) }
    }

    pub(crate) fn prompt(&self, mut messages: Vec<Message>) -> Result<Prompt, ChatError> {
        let template = self.template.as_ref().map_err(|error| ChatError::BrokenTemplate(error.clone()))?;
        let mask = self.control.mask(messages.iter_mut().flat_map(Message::texts_mut));
        let mask = mask.ok_or(ChatError::NoFreeMarker)?;
        let rendered = template.render(&messages.iter().map(to_json).collect());
        let rendered = rendered.map_err(|error| ChatError::Refused(last_line(&error.to_string())))?;

        let vocabulary = self.model.vocab();
        let mut tokens: Vec<Token> = Vec::new();
        for segment in self.control.split(&rendered.prompt, mask) {
            match segment {
                Segment::Control(token) => tokens.push(token),
                Segment::Text(text) => {
                    tokens.extend(
                        vocabulary.tokenize(text.as_bytes(), false, false).iter().map(|token| token.0),
                    );
                }
            }
        }
        let LlamaToken(bos) = vocabulary.bos();
        if vocabulary.should_add_bos() && tokens.first() != Some(&bos) {
            tokens.insert(0, bos);
        }
        if tokens.is_empty() {
            return Err(ChatError::Refused("it rendered an empty prompt".into()));
        }
        Ok(Prompt { tokens, stop: rendered.stop })
    }
}

/// llama.cpp takes a null for a wrong type, so absent fields are left out.
fn to_json(message: &Message) -> Value {
    let mut value = json!(message);
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|_, field| !field.is_null());
    }
    value
}

/// A Jinja error quotes the template's source first, and gives the reason last.
fn last_line(error: &str) -> String {
    error.trim().lines().next_back().unwrap_or_default().trim_start_matches("Error: ").into()
}
