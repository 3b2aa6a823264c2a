//! Turns a chat into the tokens of a prompt, with the model's own template, and reads the reply.

mod control;
mod form;
mod inputs;
mod reader;
mod schema;
#[cfg(test)]
mod tests;

use llama_cpp_2::{token::LlamaToken, token_type::LlamaTokenAttr};
use serde_json::{Value, json};

use self::control::{ControlToken, ControlTokens, Mask, Segment};
pub(crate) use self::{reader::Reader, schema::Schemas};
use crate::{
    llama::{LlamaError, Model, Rendered, Template},
    protocol::{Answer, Chat, Prompt, Refusal, Role, Token},
};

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

    pub(crate) fn prompt(&self, chat: &Chat) -> Result<Prompt, Refusal> {
        let abilities = &self.template()?.abilities;
        if !(chat.tools.is_empty() || abilities.supports_tools && abilities.supports_tool_calls) {
            return Err(Refusal::new(
                "tools",
                "`tools` is not supported: this model's chat template has none",
            ));
        }
        let mut inputs = inputs::of(chat, abilities.supports_tool_calls);
        inputs["parallel"] = json!(chat.parallel_calls && abilities.supports_parallel_tool_calls);
        // An answer that is bound must be all of the content.
        inputs["inline"] = json!(!chat.separate_reasoning && chat.answer == Answer::Free);
        let mask = Mask::not_in(&inputs.to_string()).ok_or_else(|| {
            Refusal::new(
                "messages",
                "the messages use every private-use character, and one is needed to render them",
            )
        })?;
        let render_masked = |inputs: &Value| {
            let mut masked = inputs.clone();
            inputs::map_texts(&mut masked, &|text| self.control.mask(text, mask));
            self.render(&masked)
        };
        // A template may refuse an instruction that is not the first message, or silently drop it.
        let instructions = chat
            .messages
            .iter()
            .skip(1)
            .filter(|message| matches!(message.role, Role::System | Role::Developer));
        let is_whole = |rendered: &Rendered| {
            instructions
                .clone()
                .all(|message| rendered.prompt.contains(&self.control.mask(message.content.trim(), mask)))
        };
        let rendered = match render_masked(&inputs) {
            Ok(rendered) if is_whole(&rendered) => rendered,
            first => {
                inputs::simplify(&mut inputs);
                render_masked(&inputs).or(first)?
            }
        };
        let (tokens, stop) = (self.tokens(&rendered.prompt, mask)?, rendered.stop.clone());
        Ok(Prompt { tokens, stop, form: self.form(chat, inputs, rendered)? })
    }

    fn template(&self) -> Result<&Template, Refusal> {
        let broken =
            |error| Refusal::new("messages", format!("the model's chat template cannot be parsed: {error}"));
        self.template.as_ref().map_err(broken)
    }

    fn render(&self, inputs: &Value) -> Result<Rendered, Refusal> {
        self.template()?.render(inputs).map_err(|error| refused(&last_line(&error.to_string())))
    }

    fn tokens(&self, prompt: &str, mask: Mask) -> Result<Vec<Token>, Refusal> {
        let vocabulary = self.model.vocab();
        let mut tokens: Vec<Token> = Vec::new();
        for segment in self.control.split(prompt, mask) {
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
            return Err(refused("it rendered an empty prompt"));
        }
        Ok(tokens)
    }
}

fn refused(reason: &str) -> Refusal {
    Refusal::new("messages", format!("the model's chat template refused the messages: {reason}"))
}

/// A Jinja error quotes the template's source first, and gives the reason last.
fn last_line(error: &str) -> String {
    error.trim().lines().next_back().unwrap_or_default().trim_start_matches("Error: ").into()
}
