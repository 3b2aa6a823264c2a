//! Holds calls to llama.cpp's grammar for the model's own syntax.

use serde_json::{Value, json};

use super::{
    builder::{NativeSyntax, PromptBuilder},
    format,
};
use crate::{
    shared::job::{Answer, Chat, Gbnf, Prompt, Rule},
    worker::{
        llama::Grammar,
        schema::{self, Lowered},
    },
};

/// A warning names so many keywords, at most.
const MOST_NAMED: usize = 4;

impl PromptBuilder<'_> {
    /// `None` if the template lacks tools or calls, or if llama.cpp cannot read its calls.
    pub(super) fn native_syntax(&self) -> Option<&NativeSyntax> {
        let syntax = self.native_syntax.get_or_init(|| {
            let marker = self.template().ok()?.sample_call()?.asked.call_marker;
            let is_tag = |marker: &&str| marker.starts_with(['<', '[']) && marker.ends_with(['>', ']']);
            Some(NativeSyntax { marker: marker.as_deref().map(str::trim).filter(is_tag).map(String::from) })
        });
        syntax.as_ref()
    }

    /// Sets the format of a reply that may call the tools of these `inputs`. It is `None`, with the prompt
    /// unchanged, if llama.cpp's grammar cannot enforce what the chat relies on.
    pub(super) fn hold_native_calls(
        &self,
        chat: &Chat,
        mut inputs: Value,
        rule: Option<Rule>,
        prompt: &mut Prompt,
    ) -> Option<()> {
        let left_out = lower_tools(chat, &mut inputs)?;
        if let Answer::Call(Some(index)) = chat.answer {
            inputs["tools"] = json!([inputs["tools"][index]]);
            inputs["parallel"] = json!(false);
        }
        self.heeds_strict_tools(chat, &inputs).then_some(())?;
        let is_single = inputs["parallel"] == false;
        let mut render = |choice| {
            inputs["choice"] = json!(choice);
            self.render(&inputs).ok()
        };
        let mut rendered = render("auto")?;
        let mut prefix = Vec::new();
        let mut opening = Vec::new();
        let mut primer = Vec::new();
        match (&chat.answer, rendered.call_marker.clone()) {
            // Nothing marks the start of a call, so nothing is enforced.
            (Answer::Free, _) if rendered.grammar.is_empty() => {
                chat.tools.iter().all(|tool| !tool.strict).then_some(())?;
                self.parse_as(&rendered, &mut prompt.format);
                prompt.warnings.extend(not_held_to(left_out));
                return Some(());
            }
            (Answer::Free, _) => prefix.extend(self.optional_reasoning(chat, &rendered)),
            // llama.cpp's grammar for a required call lets any amount of text come first, so the call is begun for the model.
            (_, Some(marker)) => {
                prefix = self.reasoning(chat, &rendered).ok()?;
                opening = self.forced(&marker);
            }
            // The first token would not tell a call from the format.
            (_, None) if rule.is_some() => return None,
            (_, None) => {
                let is_bare_json = rendered.grammar.is_empty() && rendered.thinking_ends.is_empty();
                rendered = render("required")?;
                primer = self.tokenize(&rendered.generation_prompt);
                if is_bare_json {
                    // A grammar that is not lazy is not shown the prefix, so it is primed with it.
                    prefix = self.forced("{");
                    primer.extend(self.tokenize("{"));
                }
            }
        }
        let gbnf =
            Gbnf { text: rendered.grammar.clone(), triggers: rendered.triggers.clone(), primer, is_single };
        Grammar::new(self.model, &gbnf).ok()?;
        prompt.format.constraint = Some(format::with_calls(prefix, opening, Rule::Grammar(gbnf), rule));
        self.parse_as(&rendered, &mut prompt.format);
        prompt.warnings.extend(not_held_to(left_out));
        Some(())
    }

    /// Some families' grammars ignore a tool's parameters, or the constraints on a string. Then the
    /// grammar stays the same when they are taken away.
    fn heeds_strict_tools(&self, chat: &Chat, inputs: &Value) -> bool {
        let grammar = |tools: &Value| {
            let inputs =
                json!({"messages": [{"role": "user", "content": "?"}], "tools": tools, "choice": "required"});
            self.render(&inputs).map(|rendered| rendered.grammar).ok()
        };
        let is_strict = |tool: &&Value| {
            chat.tools.iter().any(|known| known.strict && tool["function"]["name"] == *known.name)
        };
        let strict: Value =
            inputs["tools"].as_array().into_iter().flatten().filter(is_strict).cloned().collect();
        schema::LOOSENINGS.into_iter().all(|loosen| {
            let mut loose = strict.clone();
            let tools = loose.as_array_mut().into_iter().flatten();
            for parameters in tools.filter_map(|tool| tool.pointer_mut("/function/parameters")) {
                loosen(parameters);
            }
            loose == strict || grammar(&loose) != grammar(&strict)
        })
    }
}

/// Leaves in the `inputs` only what a grammar enforces of each tool's parameters, and gives the paths of
/// the rest. It is `None` if some of that is a strict tool's, or if a name is one that a syntax may garble.
fn lower_tools(chat: &Chat, inputs: &mut Value) -> Option<Vec<String>> {
    let mut left_out = Vec::new();
    for (index, tool) in chat.tools.iter().enumerate() {
        let parameters = &mut inputs["tools"][index]["function"]["parameters"];
        let Lowered { schema, unenforced } = Lowered::new(parameters, index);
        *parameters = schema;
        let is_plain = tool.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:/".contains(c));
        if !is_plain || tool.strict && !unenforced.is_empty() {
            return None;
        }
        left_out.extend(unenforced.iter().map(|path| format!("`{}.{path}`", tool.param)));
    }
    Some(left_out)
}

/// The warning for these parts of tools that are not strict.
pub(super) fn not_held_to(mut left_out: Vec<String>) -> Option<String> {
    let more = if left_out.len() >= MOST_NAMED { ", among others" } else { "" };
    left_out.truncate(MOST_NAMED);
    (!left_out.is_empty()).then(|| format!("calls are not held to {}{more}", left_out.join(", ")))
}
