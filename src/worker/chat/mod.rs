//! Turns a chat or a text into the tokens of a prompt, and reads the reply.

mod attachments;
mod conformance;
mod control;
mod format;
mod inputs;
mod raw;
mod reader;
mod results;
mod schema;
#[cfg(test)]
mod tests;

use llama_cpp_2::token_type::LlamaTokenAttr;
use serde_json::{Value, json};

use self::control::{ControlToken, ControlTokens, Mask, Segment};
pub(crate) use self::{
    conformance::Conformance,
    reader::Reader,
    schema::{Schemas, token_trie},
};
use super::llama::{LlamaError, Model, Projector, Rendered, Template};
use crate::shared::job::{
    Answer, Chat, Media, Projection, Prompt, PromptInput, Refusal, ReplyFormat, Role, is_stand_in,
};

/// What stands for an image or a sound in a prompt's text. It is llama.cpp's marker.
const ATTACHMENT: &str = "<__media__>";

pub(crate) struct Prompter<'model> {
    model: &'model Model,
    /// A broken template fails chats alone: the model can still be measured.
    template: Result<Template, LlamaError>,
    control: ControlTokens,
    /// If the model has one: that, or why it cannot be used.
    projector: Option<Result<Projector<'model>, String>>,
}

impl<'model> Prompter<'model> {
    pub(crate) fn new(model: &'model Model, projection: Option<Result<Projection, String>>) -> Self {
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
        let describe =
            |projection| Projector::describe(model, &projection).map_err(|error| error.to_string());
        let projector = projection.map(|projection| projection.and_then(describe));
        Self { model, template: Template::new(model), control: ControlTokens::new(control), projector }
    }

    pub(crate) fn prompt(&self, draft: PromptInput) -> Result<Prompt, Refusal> {
        match draft {
            PromptInput::Chat(chat) => self.chat(*chat),
            PromptInput::Raw { param, text } => self.raw(param, text),
            PromptInput::Prediction(text) => Ok(self.prediction(&text)),
            PromptInput::Plain { param, text } => self.plain(param, &text),
            PromptInput::Tokens { param, tokens } => self.given(param, tokens),
            PromptInput::UnknownTokens { param, tokens } => self.recognised(param, tokens),
        }
    }

    fn chat(&self, mut chat: Chat) -> Result<Prompt, Refusal> {
        let abilities = &self.template()?.abilities;
        if !(chat.tools.is_empty() || abilities.supports_tools && abilities.supports_tool_calls) {
            return Err(Refusal::new(
                "tools",
                "`tools` is not supported: this model's chat template has none",
            ));
        }
        let [mask, label] = Mask::not_in(&inputs::of(&chat, true).to_string()).ok_or_else(|| {
            Refusal::new(
                "messages",
                "the messages use every private-use character, and two are needed to render them",
            )
        })?;
        results::pair_with_calls(&mut chat.messages);
        let mut prompt = Prompt::default();
        prompt.media.attachments = attachments::detach(&mut chat, label);
        let mut inputs = inputs::of(&chat, abilities.supports_tool_calls);
        inputs["parallel"] = json!(chat.parallel_calls && abilities.supports_parallel_tool_calls);
        // An answer that is bound must be all of the content.
        inputs["inline"] = json!(!chat.separate_reasoning && chat.answer == Answer::Free);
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
        self.fill(&mut prompt, &rendered.prompt, [mask, label])?;
        prompt.stop.clone_from(&rendered.stop);
        prompt.warnings.extend(format::lower_tools(&chat, &mut inputs)?);
        prompt.format = ReplyFormat {
            strict_schemas: format::strict_schemas(&chat),
            ..self.format(&chat, inputs, rendered)?
        };
        Ok(prompt)
    }

    fn template(&self) -> Result<&Template, Refusal> {
        let broken =
            |error| Refusal::new("messages", format!("the model's chat template cannot be parsed: {error}"));
        self.template.as_ref().map_err(broken)
    }

    fn render(&self, inputs: &Value) -> Result<Rendered, Refusal> {
        self.template()?.render(inputs).map_err(|error| refused(&last_line(&error.to_string())))
    }

    /// Gives the prompt its tokens, its text and its spans.
    fn fill(&self, prompt: &mut Prompt, rendered: &str, [mask, label]: [Mask; 2]) -> Result<(), Refusal> {
        for (place, part) in rendered.split(label.0).enumerate() {
            if place % 2 == 1 {
                let index = part.parse().ok().filter(|&index| index < prompt.media.attachments.len());
                self.attach(prompt, index.ok_or_else(|| refused("it garbled an attachment"))?)?;
                prompt.text += ATTACHMENT;
                continue;
            }
            prompt.text.extend(part.split(mask.0));
            for segment in self.control.split(part, mask) {
                match segment {
                    Segment::Control(token) => prompt.tokens.push(token),
                    Segment::Text(text) => {
                        let tokens = self.model.vocab().tokenize(text.as_bytes(), false, false);
                        prompt.tokens.extend(tokens.iter().map(|token| token.0));
                    }
                }
            }
            if place == 0 {
                prompt.tokens.splice(..0, self.missing_bos(&prompt.tokens));
            }
        }
        let Media { attachments, spans } = &prompt.media;
        if let Some(index) =
            (0..attachments.len()).find(|&index| spans.iter().all(|span| span.attachment != index))
        {
            return Err(refused(&format!("it left out `{}`", attachments[index].param)));
        }
        if prompt.tokens.last().is_none_or(|&token| is_stand_in(token)) {
            return Err(refused("it rendered no text for the reply to follow"));
        }
        Ok(())
    }
}

fn refused(reason: &str) -> Refusal {
    Refusal::new("messages", format!("the model's chat template refused the messages: {reason}"))
}

/// A Jinja error quotes the template's source first, and gives the reason last.
fn last_line(error: &str) -> String {
    error.trim().lines().next_back().unwrap_or_default().trim_start_matches("Error: ").into()
}
