//! Works out how a reply's text is held to the schema or grammar of its chat, and how its reasoning is told apart.

use serde_json::{Value, json};

use super::builder::PromptBuilder;
use crate::{
    shared::job::{
        Answer, Chat, Constraint, ForcedPrefix, Guide, Prompt, Refusal, ReplyFormat, Rule, StrictSchemas,
        Token,
    },
    worker::{
        llama::{GgufModel, Rendered},
        schema::{self, Guided},
    },
};

pub(super) fn tidy_schemas(chat: &mut Chat) {
    let format = if let Answer::Schema(schema) = &mut chat.answer { Some(schema) } else { None };
    for text in chat.tools.iter_mut().map(|tool| &mut tool.parameters).chain(format) {
        if let Ok(mut schema) = text.parse::<Value>() {
            schema::tidy(&mut schema);
            *text = schema.to_string();
        }
    }
}

/// The schemas that the finished reply must validate against.
pub(super) fn strict_schemas(chat: &Chat) -> StrictSchemas {
    let strict = chat.tools.iter().filter(|tool| tool.strict);
    StrictSchemas {
        content: if let Answer::Schema(schema) = &chat.answer { Some(schema.clone()) } else { None },
        arguments: strict.map(|tool| (tool.name.clone(), tool.parameters.clone())).collect(),
    }
}

/// What binds the reply's text, if anything does. A bad rule is found here, so that it is a refusal, and
/// never reaches an engine.
pub(super) fn rule_of_text(
    answer: &Answer,
    model: &GgufModel,
    prompt: &mut Prompt,
) -> Result<Option<Rule>, Refusal> {
    let refuse =
        |param: &str, cause: String| Refusal::new(param, format!("`{param}` cannot be enforced: {cause}"));
    Ok(Some(match answer {
        Answer::Free | Answer::Call(_) => return Ok(None),
        Answer::Schema(schema) => {
            let guided = schema.parse().map_err(Into::into).and_then(|schema| Guided::new(&schema));
            let guided = guided.map_err(|cause| refuse("response_format", cause.to_string()))?;
            prompt.unenforced.extend(left_to_validation("response_format", &guided));
            Rule::Guided(Guide::Schema(guided.schema.to_string()))
        }
        Answer::Regex(regex) => {
            let guide = Guide::Regex(regex.clone());
            schema::check(&guide).map_err(|cause| refuse("structured_outputs", cause.to_string()))?;
            Rule::Guided(guide)
        }
        Answer::Grammar(text) => {
            let guide = schema::guide_of_gbnf(text, &|written| token_of_grammar(model, written));
            Rule::Guided(guide.map_err(|cause| refuse("grammar", cause.to_string()))?)
        }
    }))
}

/// The token that a grammar writes as its number, as in `<[7]>`, or as its text, as in `<think>`.
fn token_of_grammar(model: &GgufModel, written: &str) -> Option<Token> {
    if let Some(number) = written.strip_prefix("<[") {
        return number.strip_suffix("]>")?.parse().ok().filter(|id| (0..model.n_vocab()).contains(id));
    }
    match model.vocab().tokenize(written.as_bytes(), false, true)[..] {
        [token] => Some(token.0),
        _ => None,
    }
}

/// Names what the grammar does not say of the schema in this field.
pub(super) fn left_to_validation(param: &str, guided: &Guided) -> Option<Refusal> {
    let keywords = Vec::from_iter(guided.unenforced.iter().map(|keyword| format!("`{keyword}`"))).join(", ");
    let cause = format!(
        "{keywords} in `{param}` cannot be enforced while the reply is written, and is checked at its end"
    );
    (!keywords.is_empty()).then(|| Refusal::new(param, cause))
}

/// The constraint of a reply that may call tools. `opening` begins a call, and `calls` binds it. With a `rule`
/// for text, the model may answer in that instead.
pub(super) fn with_calls(
    prefix: Vec<ForcedPrefix>,
    opening: Vec<ForcedPrefix>,
    calls: Rule,
    rule: Option<Rule>,
) -> Constraint {
    match rule {
        Some(rule) => Constraint { prefix, rule, calls: Some(Constraint::new(opening, calls).into()) },
        None => Constraint::new([prefix, opening].concat(), calls),
    }
}

impl PromptBuilder<'_> {
    /// Sets the format of a reply that has no tools to call.
    pub(super) fn hold_text(
        &self,
        chat: &Chat,
        rendered: &Rendered,
        rule: Option<Rule>,
        format: &mut ReplyFormat,
    ) -> Result<(), Refusal> {
        let reasons = match rule {
            Some(rule) => {
                let prefix = self.reasoning(chat, rendered)?;
                let reasons = !prefix.is_empty();
                format.constraint = Some(Constraint::new(prefix, rule));
                reasons
            }
            None => {
                let limited =
                    self.optional_reasoning(chat, rendered).filter(|_| chat.reasoning_budget.is_some());
                format.constraint = limited.map(|reasoning| Constraint::new(vec![reasoning], Rule::Free));
                !rendered.thinking_ends.is_empty()
            }
        };
        if reasons {
            self.parse_as(rendered, format);
        }
        Ok(())
    }

    /// Has the reply read by the parser that llama.cpp made for this rendering.
    pub(super) fn parse_as(&self, rendered: &Rendered, format: &mut ReplyFormat) {
        format.syntax = Some(rendered.syntax.clone());
        format.markers.extend(rendered.preserved.iter().flat_map(|markup| self.control.within(markup)));
    }

    /// Opens the reasoning, leaves it free, and closes it, so that the answer begins at a known place.
    pub(super) fn reasoning(&self, chat: &Chat, rendered: &Rendered) -> Result<Vec<ForcedPrefix>, Refusal> {
        if self.optional_reasoning(chat, rendered).is_none() {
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
        let reasoning = ForcedPrefix::Reasoning {
            start: String::new(),
            ends: vec![end.clone()],
            budget: self.budget(chat, end),
        };
        Ok([self.forced(opening), vec![reasoning], self.forced(rest)].concat())
    }

    pub(super) fn forced(&self, markup: &str) -> Vec<ForcedPrefix> {
        self.tokenize(markup).into_iter().map(ForcedPrefix::Forced).collect()
    }

    /// The reasoning that a reply may begin with. There is none if the prompt has already closed it.
    pub(super) fn optional_reasoning(&self, chat: &Chat, rendered: &Rendered) -> Option<ForcedPrefix> {
        let Rendered { generation_prompt, thinking_start, thinking_ends, .. } = rendered;
        if thinking_ends.iter().any(|end| generation_prompt.contains(end)) {
            return None;
        }
        let start =
            if generation_prompt.contains(thinking_start) { String::new() } else { thinking_start.clone() };
        let budget = self.budget(chat, thinking_ends.first()?);
        Some(ForcedPrefix::Reasoning { start, ends: thinking_ends.clone(), budget })
    }

    fn budget(&self, chat: &Chat, end: &str) -> Option<(usize, Vec<Token>)> {
        // Models write this tag on a line of its own. After it in mid-sentence, some begin to reason again.
        let line_break = if end == "</think>" { "\n" } else { "" };
        Some((chat.reasoning_budget?, self.tokenize(&format!("{line_break}{end}"))))
    }
}
