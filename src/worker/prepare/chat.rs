//! Renders a chat with its model's template, and tokenises the result.

use serde_json::{Value, json};

use super::{
    attachments,
    begun::Begun,
    builder::{PromptBuilder, refused},
    control::{Mask, Segment},
    format, generic_calls, inputs, results,
};
use crate::{
    shared::job::{Answer, Attachment, BEGUN, Chat, Prompt, Refusal, is_stand_in},
    worker::llama::Rendered,
};

/// What stands for an image or a sound in a prompt's text. It is llama.cpp's marker.
const ATTACHMENT: &str = "<__media__>";
const STAND_IN: &str = "\u{1}instruction\u{1}";

impl PromptBuilder<'_> {
    pub(super) fn chat(&self, mut chat: Chat) -> Result<Prompt, Refusal> {
        let [mask, label] = Mask::not_in(&inputs::of(&chat, true).to_string()).ok_or_else(|| {
            Refusal::new(
                "messages",
                "the messages use every private-use character, and two are needed to render them",
            )
        })?;
        let begun = (chat.continues && chat.has_begun_reply()).then(|| self.take_begun(&mut chat)).flatten();
        format::tidy_schemas(&mut chat);
        results::pair_with_calls(&mut chat.messages);
        let mut prompt = Prompt::default();
        prompt.format.strict_schemas = format::strict_schemas(&chat);
        let attachments = attachments::detach(&mut chat, label);

        let mut rendered = self.render_with_format(&chat, mask, &mut prompt)?;
        match begun {
            Some(Begun { text, is_reasoning }) => {
                let at = rendered.prompt.rfind(BEGUN).ok_or_else(|| refused("it cannot continue a reply"))?;
                rendered.prompt.replace_range(at.., &self.control.mask(&text, mask));
                if !is_reasoning && chat.tools.is_empty() {
                    prompt.format.syntax = None;
                }
            }
            None if chat.continues => {
                let unopened = rendered.prompt.strip_suffix(&rendered.generation_prompt);
                rendered.prompt.truncate(unopened.map_or(usize::MAX, str::len));
                prompt.format = Default::default();
            }
            None => {}
        }
        self.fill(&mut prompt, &rendered.prompt, &attachments, [mask, label])?;
        prompt.stop = rendered.stop;
        Ok(prompt)
    }

    /// Renders the chat, and gives the prompt its reply's format. Tools are shown and called in the
    /// model's own way as far as that works, and otherwise in the generic one.
    fn render_with_format(&self, chat: &Chat, mask: Mask, prompt: &mut Prompt) -> Result<Rendered, Refusal> {
        let abilities = &self.template()?.abilities;
        let rule = format::rule_of_text(&chat.answer, self.model, prompt)?;
        if chat.tools.is_empty() {
            let (_, rendered) =
                self.render_masked(chat, inputs::of(chat, abilities.supports_tool_calls), mask)?;
            self.hold_text(chat, &rendered, rule, &mut prompt.format)?;
            return Ok(rendered);
        }

        let shows_tools = |rendered: &Rendered| {
            chat.tools.iter().all(|tool| rendered.prompt.contains(&self.control.mask(&tool.name, mask)))
        };
        if let Some(native) = self.native_syntax()
            && let Ok((inputs, rendered)) = self.render_masked(chat, inputs::of(chat, true), mask)
            && shows_tools(&rendered)
        {
            if self.hold_native_calls(chat, inputs, rule.clone(), prompt).is_some() {
                return Ok(rendered);
            }
            if let Some(marker) = native.marker.clone() {
                self.hold_generic_calls(chat, &rendered, vec![marker], rule, prompt)?;
                return Ok(rendered);
            }
        }

        let (_, rendered) = self
            .render_masked(chat, inputs::of(chat, false), mask)
            .ok()
            .filter(|(_, rendered)| shows_tools(rendered) && generic_calls::is_explained(&rendered.prompt))
            .map_or_else(|| self.render_masked(chat, generic_calls::describe(chat), mask), Ok)?;
        self.hold_generic_calls(chat, &rendered, self.generic_openers(), rule, prompt)?;
        Ok(rendered)
    }

    /// Gives the inputs that the template took in the end, and what it made of them.
    fn render_masked(
        &self,
        chat: &Chat,
        mut inputs: Value,
        mask: Mask,
    ) -> Result<(Value, Rendered), Refusal> {
        inputs["parallel"] =
            json!(chat.parallel_calls && self.template()?.abilities.supports_parallel_tool_calls);
        // An answer that is bound must be all of the content.
        inputs["inline"] = json!(!chat.separate_reasoning && chat.answer == Answer::Free);
        inputs["continue"] = json!(chat.continues && chat.has_begun_reply());
        let render = |inputs: &Value| {
            let mut masked = inputs.clone();
            inputs::map_texts(&mut masked, &|text| self.control.mask(text, mask));
            self.render(&masked)
        };
        // A template may refuse an instruction, or silently drop it. Some edit the first, so a stand-in is tried for that.
        let is_whole = |inputs: &Value, rendered: &Rendered| {
            inputs::instructions(inputs).all(|(index, text)| {
                rendered.prompt.contains(&self.control.mask(text.trim(), mask))
                    || index == 0 && {
                        let mut probe = inputs.clone();
                        probe["messages"][0]["content"] = json!(STAND_IN);
                        render(&probe).is_ok_and(|rendered| rendered.prompt.contains(STAND_IN))
                    }
            })
        };
        let first = match render(&inputs) {
            Ok(rendered) if is_whole(&inputs, &rendered) => return Ok((inputs, rendered)),
            first => first,
        };
        let mut simpler = inputs.clone();
        for simplify in inputs::SIMPLIFICATIONS {
            simplify(&mut simpler);
            if let Some(rendered) = render(&simpler).ok().filter(|rendered| is_whole(&simpler, rendered)) {
                return Ok((simpler, rendered));
            }
        }
        Ok((inputs, first?))
    }

    /// Gives the prompt its tokens, its text and its spans.
    fn fill(
        &self,
        prompt: &mut Prompt,
        rendered: &str,
        attachments: &[Attachment],
        [mask, label]: [Mask; 2],
    ) -> Result<(), Refusal> {
        let mut is_shown = vec![false; attachments.len()];
        for (place, part) in rendered.split(label.0).enumerate() {
            if place % 2 == 1 {
                let index = part.parse().ok().filter(|&index: &usize| index < attachments.len());
                let index = index.ok_or_else(|| refused("it garbled an attachment"))?;
                is_shown[index] |= self.attach(prompt, &attachments[index])?;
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
        if let Some(index) = is_shown.iter().position(|is_shown| !is_shown) {
            return Err(refused(&format!("it left out `{}`", attachments[index].param)));
        }
        if prompt.tokens.last().is_none_or(|&token| is_stand_in(token)) {
            return Err(refused("it rendered no text for the reply to follow"));
        }
        Ok(())
    }
}
