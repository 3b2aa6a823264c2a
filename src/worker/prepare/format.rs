//! Works out how a reply is held to the tools, schema or grammar of its chat, and how it is parsed.

use serde_json::{Value, json};

use super::builder::PromptBuilder;
use crate::{
    shared::job::{Answer, Chat, Constraint, ForcedPrefix, Gbnf, Refusal, ReplyFormat, Rule, StrictSchemas},
    worker::{
        llama::{Grammar, Rendered},
        schema::{self, Lowered},
    },
};

/// A warning names so many keywords, at most.
const MOST_NAMED: usize = 4;

/// Leaves in the `inputs` only what a grammar enforces of each tool's parameters. What is left out is
/// a refusal for a strict tool, and a warning for any other.
pub(super) fn lower_tools(chat: &Chat, inputs: &mut Value) -> Result<Option<String>, Refusal> {
    let mut left_out = Vec::new();
    for (index, tool) in chat.tools.iter().enumerate() {
        let parameters = &mut inputs["tools"][index]["function"]["parameters"];
        let Lowered { schema, unenforced } = Lowered::new(parameters, index);
        *parameters = schema;
        if let Some(path) = unenforced.first().filter(|_| tool.strict) {
            let hint = if path.ends_with(".oneOf") { " unless its branches exclude each other" } else { "" };
            let cause = format!("the tool `{}` is strict, and `{path}` cannot be enforced{hint}", tool.name);
            return Err(Refusal::new(format!("{}.{path}", tool.param), cause));
        }
        left_out.extend(unenforced.iter().map(|path| format!("`{}.{path}`", tool.param)));
    }
    let more = if left_out.len() >= MOST_NAMED { ", among others" } else { "" };
    left_out.truncate(MOST_NAMED);
    Ok((!left_out.is_empty()).then(|| format!("calls are not held to {}{more}", left_out.join(", "))))
}

/// The schemas that the finished reply must validate against.
pub(super) fn strict_schemas(chat: &Chat) -> StrictSchemas {
    let strict = chat.tools.iter().filter(|tool| tool.strict);
    StrictSchemas {
        content: if let Answer::Schema(schema) = &chat.answer { Some(schema.clone()) } else { None },
        arguments: strict.map(|tool| (tool.name.clone(), tool.parameters.clone())).collect(),
    }
}

impl PromptBuilder<'_> {
    /// `rendered` is what the `inputs` gave without their tools' grammar. The tools have been lowered since.
    pub(super) fn format(
        &self,
        chat: &Chat,
        inputs: Value,
        rendered: Rendered,
    ) -> Result<ReplyFormat, Refusal> {
        let (rule, param) = match &chat.answer {
            Answer::Free if chat.tools.is_empty() => {
                return Ok(self.parsed(None, rendered.thinking_ends.is_empty(), rendered));
            }
            Answer::Free | Answer::Call(_) => return self.calls(chat, inputs, None),
            Answer::Schema(schema) => (Rule::Schema(schema.clone()), "response_format"),
            Answer::Grammar(text) => {
                (Rule::Grammar(Gbnf { text: text.clone(), ..Gbnf::default() }), "grammar")
            }
        };
        self.check(&rule)
            .map_err(|cause| Refusal::new(param, format!("`{param}` cannot be enforced: {cause}")))?;
        if !chat.tools.is_empty() {
            return self.calls(chat, inputs, Some(rule));
        }
        let prefix = self.reasoning(chat, &rendered)?;
        let is_plain = prefix.is_empty();
        Ok(self.parsed(Some(Constraint { rule, prefix, calls: None }), is_plain, rendered))
    }

    /// The format of a reply that may call tools. With a `format`, the model may answer in that instead.
    fn calls(&self, chat: &Chat, mut inputs: Value, format: Option<Rule>) -> Result<ReplyFormat, Refusal> {
        let refuse = |cause: String| Refusal::new("tools", format!("`tools` cannot be enforced: {cause}"));
        if let Answer::Call(Some(index)) = chat.answer {
            inputs["tools"] = json!([inputs["tools"][index]]);
            inputs["parallel"] = json!(false);
        }
        self.check_strict(chat, &inputs)?;
        let mut render = |choice| {
            inputs["choice"] = json!(choice);
            self.render(&inputs).map_err(|refusal| refuse(refusal.cause))
        };
        let mut rendered = render("auto")?;
        let mut prefix = Vec::new();
        let mut opening = Vec::new();
        let mut primer = Vec::new();
        match (&chat.answer, rendered.call_marker.clone()) {
            (Answer::Free, _) if rendered.grammar.is_empty() => {
                if chat.tools.iter().any(|tool| tool.strict) {
                    let cause = "nothing marks a call in this model's replies, so `strict` needs a `tool_choice` that requires one";
                    return Err(refuse(cause.into()));
                }
                return Ok(self.parsed(None, false, rendered));
            }
            (Answer::Free, _) => prefix.extend(optional_reasoning(&rendered)),
            // llama.cpp's grammar for a required call lets any amount of text come first, so the call is begun for the model.
            (_, Some(marker)) => {
                prefix = self.reasoning(chat, &rendered)?;
                opening = self.forced(&marker);
            }
            (_, None) if format.is_some() => {
                let cause = "`tool_choice` must be `none`, `required` or a function, where this model's tools come with a format or a grammar";
                return Err(Refusal::new("tool_choice", cause));
            }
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
        let rule = Rule::Grammar(Gbnf {
            text: rendered.grammar.clone(),
            triggers: rendered.triggers.clone(),
            primer,
            is_single: inputs["parallel"] == false,
        });
        self.check(&rule).map_err(refuse)?;
        let constraint = match format {
            Some(format) => Constraint {
                prefix,
                rule: format,
                calls: Some(Constraint { prefix: opening, rule, calls: None }.into()),
            },
            None => Constraint { prefix: [prefix, opening].concat(), rule, calls: None },
        };
        Ok(self.parsed(Some(constraint), false, rendered))
    }

    /// Some families' grammars ignore a tool's parameters, or the constraints on a string. Then the
    /// grammar stays the same when they are taken away.
    fn check_strict(&self, chat: &Chat, inputs: &Value) -> Result<(), Refusal> {
        let grammar = |tools: &Value| {
            let inputs =
                json!({"messages": [{"role": "user", "content": "?"}], "tools": tools, "choice": "required"});
            self.render(&inputs).map(|rendered| rendered.grammar)
        };
        let is_strict = |tool: &&Value| {
            chat.tools.iter().any(|known| known.strict && tool["function"]["name"] == *known.name)
        };
        let strict: Value =
            inputs["tools"].as_array().into_iter().flatten().filter(is_strict).cloned().collect();
        for (what, loosen) in schema::LOOSENINGS {
            let mut loose = strict.clone();
            let tools = loose.as_array_mut().into_iter().flatten();
            for parameters in tools.filter_map(|tool| tool.pointer_mut("/function/parameters")) {
                loosen(parameters);
            }
            if loose != strict && grammar(&loose)? == grammar(&strict)? {
                return Err(Refusal::new(
                    "tools",
                    format!("`strict` is not supported here: this model's calls cannot be held to {what}"),
                ));
            }
        }
        Ok(())
    }

    /// A bad rule is found here, so that it is a refusal, and never reaches an engine.
    fn check(&self, rule: &Rule) -> Result<(), String> {
        match rule {
            Rule::Schema(schema) => schema::check(schema).map_err(|error| error.to_string()),
            Rule::Grammar(gbnf) => {
                Grammar::new(self.model, gbnf).map(drop).map_err(|error| error.to_string())
            }
        }
    }

    /// Opens the reasoning, leaves it free, and closes it, so that the answer begins at a known place.
    fn reasoning(&self, chat: &Chat, rendered: &Rendered) -> Result<Vec<ForcedPrefix>, Refusal> {
        if optional_reasoning(rendered).is_none() {
            return Ok(Vec::new());
        }
        // What the template writes around reasoning shows when it continues a reply that has some.
        let reply = json!({"role": "assistant", "reasoning_content": "\u{1}", "content": "\u{2}"});
        let sample = json!({"messages": [{"role": "user", "content": "?"}, reply], "continue": true});
        let sample = self.render(&sample)?.generation_prompt;
        let (before, after) = sample.trim_end_matches('\u{2}').split_once('\u{1}').unwrap_or((&sample, ""));
        let start = &rendered.thinking_start;
        let opening = before
            .rfind(start)
            .filter(|_| !rendered.generation_prompt.contains(start))
            .map_or("", |at| &before[at..]);
        let closing = rendered.thinking_ends.iter().filter_map(|end| Some((end, after.split_once(end)?.1)));
        let (end, rest) =
            closing.min_by_key(|(end, _)| end.len()).unwrap_or((&rendered.thinking_ends[0], ""));
        if !chat.think {
            return Ok(self.forced(&format!("{opening}{end}{rest}")));
        }
        let reasoning = ForcedPrefix::Reasoning { start: String::new(), ends: vec![end.clone()] };
        Ok([self.forced(opening), vec![reasoning], self.forced(rest)].concat())
    }

    fn forced(&self, markup: &str) -> Vec<ForcedPrefix> {
        self.tokenize(markup).into_iter().map(ForcedPrefix::Forced).collect()
    }

    fn parsed(&self, constraint: Option<Constraint>, is_plain: bool, rendered: Rendered) -> ReplyFormat {
        if is_plain {
            return ReplyFormat { constraint, ..ReplyFormat::default() };
        }
        let markers = rendered.preserved.iter().flat_map(|markup| self.control.within(markup)).collect();
        ReplyFormat { constraint, syntax: Some(rendered.syntax), markers, ..ReplyFormat::default() }
    }
}

/// The reasoning that a reply may begin with. There is none if the prompt has already closed it.
fn optional_reasoning(rendered: &Rendered) -> Option<ForcedPrefix> {
    let Rendered { generation_prompt, thinking_start, thinking_ends, .. } = rendered;
    let start =
        if generation_prompt.contains(thinking_start) { String::new() } else { thinking_start.clone() };
    (!thinking_ends.is_empty() && !thinking_ends.iter().any(|end| generation_prompt.contains(end)))
        .then(|| ForcedPrefix::Reasoning { start, ends: thinking_ends.clone() })
}
