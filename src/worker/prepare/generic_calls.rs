//! Describes tools to a model whose template cannot, and holds [generic calls](generic_call) to their schemas.

use std::fmt::Write;

use serde_json::{Value, json};

use super::{builder::PromptBuilder, format, inputs, native_calls::not_held_to};
use crate::{
    shared::job::{Answer, Chat, GenericCalls, Guide, Prompt, Refusal, Rule, Tool, generic_call},
    worker::{
        llama::Rendered,
        schema::{self, Guided, Validator},
    },
};

/// Granite 3 was trained to open its calls with this token, and does so whatever it is told.
const GRANITES_OPENER: &str = "<|tool_call|>";

/// Whether a template has told the model of this very syntax, as SmolLM3's does.
pub(super) fn is_explained(prompt: &str) -> bool {
    prompt.contains(&format!("{}\n{{\"name\": <", generic_call::OPENER))
}

/// The template's inputs, with the tools and the syntax of a call at the end of the first instruction.
pub(super) fn describe(chat: &Chat) -> Value {
    let mut inputs = inputs::of(chat, false);
    let tools = std::mem::replace(&mut inputs["tools"], json!([]));
    let tools = String::from_iter(
        tools.as_array().into_iter().flatten().map(|tool| format!("{}\n", tool["function"])),
    );
    let example = generic_call::write("NAME", "{\"PARAMETER\": VALUE}");
    let text = format!(
        "You have these tools:\n<tools>\n{tools}</tools>\n\nWhen a tool is needed, call it like this:\n{example}\n\
         Its result comes back within <tool_response> tags. Use that result to answer."
    );
    let messages = inputs["messages"].as_array_mut().expect("it was made one");
    match messages.first_mut().filter(|first| first["role"] == "system" || first["role"] == "developer") {
        Some(first) => {
            first["content"] = json!(format!("{}\n\n{text}", first["content"].as_str().unwrap_or_default()))
        }
        None => messages.insert(0, json!({"role": "system", "content": text})),
    }
    inputs
}

impl PromptBuilder<'_> {
    pub(super) fn generic_openers(&self) -> Vec<String> {
        let known = self.control.within(GRANITES_OPENER).map(|(_, text)| text);
        [generic_call::OPENER.into()]
            .into_iter()
            .chain(known.filter(|text| text == GRANITES_OPENER))
            .collect()
    }

    /// Sets the format of a reply whose calls each begin with one of the `openers`.
    pub(super) fn hold_generic_calls(
        &self,
        chat: &Chat,
        rendered: &Rendered,
        openers: Vec<String>,
        rule: Option<Rule>,
        prompt: &mut Prompt,
    ) -> Result<(), Refusal> {
        let calls = GenericCalls {
            openers: openers.iter().map(|opener| (opener.clone(), self.tokenize(opener))).collect(),
            body: body(chat, prompt)?,
            closing: self.tokenize(generic_call::CLOSING),
            is_single: !chat.parallel_calls || matches!(chat.answer, Answer::Call(Some(_))),
        };
        let (prefix, opening) = match chat.answer {
            Answer::Free => (Vec::from_iter(self.optional_reasoning(chat, rendered)), Vec::new()),
            _ => (self.reasoning(chat, rendered)?, self.forced(&openers[0])),
        };
        let format = &mut prompt.format;
        format.constraint = Some(format::with_calls(prefix, opening, Rule::GenericCalls(calls), rule));
        if !rendered.thinking_ends.is_empty() {
            self.parse_as(rendered, format);
        }
        format.markers.extend(openers.iter().flat_map(|opener| self.control.within(opener)));
        format.call_openers = openers;
        Ok(())
    }
}

/// The grammar of what follows a call's opener: a tool's name, and arguments that fit that tool.
fn body(chat: &Chat, prompt: &mut Prompt) -> Result<Guide, Refusal> {
    let tools = match chat.answer {
        Answer::Call(Some(index)) => &chat.tools[index..=index],
        _ => &chat.tools,
    };
    let is_called = matches!(chat.answer, Answer::Call(_)) && tools.len() == 1;
    let calls = Vec::from_iter((0..tools.len()).map(|index| format!("call_{index}")));
    let mut lark = format!("start: (\"\\n\" | \" \")? ({})\n", calls.join(" | "));
    let mut left_out = Vec::new();
    for (index, tool) in tools.iter().enumerate() {
        let param = format!("{}.parameters", tool.param);
        let parameters = closed_parameters(tool);
        let guided = match Guided::new(&parameters) {
            Ok(guided) if tool.strict => {
                prompt.unenforced.extend(format::left_to_validation(&param, &guided));
                guided
            }
            Ok(guided) => {
                left_out.extend(guided.unenforced.iter().map(|keyword| format!("`{keyword}` in `{param}`")));
                guided
            }
            Err(cause) => {
                let refusal = Refusal::new(
                    &param,
                    format!("`{param}`, of `{}`, cannot be enforced: {cause}", tool.name),
                );
                match (tool.strict, is_called) {
                    (true, true) => return Err(refusal),
                    (true, false) => prompt.unenforced.push(refusal),
                    (false, _) => left_out.push(format!("`{param}`")),
                }
                // A call of a strict tool that cannot even be validated fails.
                if tool.strict && Validator::new(&parameters).is_none() {
                    prompt.format.strict_schemas.arguments.insert(tool.name.clone(), "false".into());
                }
                Guided::new(&json!({"type": "object"})).expect("any object is a schema")
            }
        };
        let head = json!([generic_call::BEFORE_NAME, &tool.name, generic_call::AFTER_NAME].concat());
        _ = writeln!(
            lark,
            "call_{index}: {head} arguments_{index} \"}}\\n\"\narguments_{index}: %json {}",
            guided.schema
        );
    }
    prompt.warnings.extend(not_held_to(left_out));
    let guide = Guide::Lark(lark);
    schema::check(&guide)
        .map_err(|cause| Refusal::new("tools", format!("`tools` cannot be enforced: {cause}")))?;
    Ok(guide)
}

/// The parameters in the order that the model was shown. As in llama.cpp's grammars, a list of them
/// allows no others unless it says so.
fn closed_parameters(tool: &Tool) -> Value {
    let mut parameters = inputs::parameters(tool);
    let Some(keywords) = parameters.as_object() else { return parameters };
    let is_open =
        ["additionalProperties", "patternProperties", "minProperties", "allOf", "anyOf", "oneOf", "$ref"]
            .iter()
            .any(|keyword| keywords.contains_key(*keyword));
    let mut required = parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let is_listed = parameters["properties"]
        .as_object()
        .is_some_and(|listed| required.all(|name| listed.contains_key(name)));
    if is_listed && !is_open {
        parameters["additionalProperties"] = json!(false);
    }
    if parameters.get("type").is_none() {
        parameters["type"] = json!("object");
    }
    parameters
}
