//! Renders a chat with its model's template, and tokenises the result.

use serde_json::{Value, json};

use super::{
    attachments,
    builder::{PromptBuilder, refused},
    control::{Mask, Segment},
    format, inputs, results,
};
use crate::{
    shared::job::{Answer, Chat, Media, Prompt, Refusal, ReplyFormat, Role, is_stand_in},
    worker::llama::Rendered,
};

/// What stands for an image or a sound in a prompt's text. It is llama.cpp's marker.
const ATTACHMENT: &str = "<__media__>";

impl PromptBuilder<'_> {
    pub(super) fn chat(&self, mut chat: Chat) -> Result<Prompt, Refusal> {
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
                        prompt.tokens.extend(self.tokenize_text(&text, prompt.tokens.is_empty()))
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
