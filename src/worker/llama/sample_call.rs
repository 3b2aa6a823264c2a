//! Finds out whether llama.cpp can read a template's calls, by having the template write one.
//!
//! llama.cpp derives most parsers from the template. For a few it derives one that reads no call at all.

use serde_json::{Value, json};

use super::template::{Parser, Rendered, Template};

/// llama.cpp probes templates with this id, and a parser that it derives may know no other.
const ID: &str = "call00001";

pub(crate) struct SampleCall {
    /// The chat before the call.
    pub asked: Rendered,
    /// The call as the template writes it, up to where the parser has all of its arguments.
    #[cfg_attr(not(test), expect(dead_code))]
    pub reply: String,
}

impl Template {
    /// `None` if the template lacks tools or calls, or if llama.cpp cannot read its calls.
    pub(crate) fn sample_call(&self) -> Option<SampleCall> {
        let parameters =
            json!({"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]});
        self.write_call(&parameters, &json!({"sku": "A7"}))
    }

    /// Has the template write a call of a tool named `stock`.
    pub(crate) fn write_call(&self, parameters: &Value, arguments: &Value) -> Option<SampleCall> {
        (self.abilities.supports_tools && self.abilities.supports_tool_calls).then_some(())?;
        let tool = json!({"name": "stock", "description": "", "parameters": parameters});
        let tools = json!([{"type": "function", "function": tool}]);
        let render =
            |messages| self.render(&json!({"messages": messages, "tools": tools, "choice": "auto"})).ok();
        let question = json!({"role": "user", "content": "?"});
        let call =
            json!({"id": ID, "type": "function", "function": {"name": "stock", "arguments": arguments}});
        let result = json!({"role": "tool", "tool_call_id": ID, "name": "stock", "content": "!"});
        let asked = render(json!([question]))?;
        let answered =
            render(json!([question, {"role": "assistant", "content": "", "tool_calls": [call]}, result]))?;

        // The reply begins where the two part, or at the tag within which they do.
        let shared =
            asked.prompt.chars().zip(answered.prompt.chars()).take_while(|(one, other)| one == other);
        let shared = &asked.prompt[..shared.map(|(one, _)| one.len_utf8()).sum()];
        let start = shared.rfind('<').filter(|&at| !shared[at..].contains('>')).unwrap_or(shared.len());
        let rest = &answered.prompt[start..];
        // Where the prompt opens the reasoning, a reply must close it.
        let closed = asked.thinking_ends.first().map(|end| format!("{end}{rest}"));

        let parser = Parser::new(&asked.syntax).ok()?;
        let is_whole = |text: &&str| {
            let calls = parser.parse(text, false).map(|parsed| parsed.calls).unwrap_or_default();
            calls.first().is_some_and(|(_, written)| {
                written.parse::<Value>().is_ok_and(|written| written == *arguments)
            })
        };
        let mut beginnings = [rest]
            .into_iter()
            .chain(closed.as_deref())
            .flat_map(|text| text.char_indices().map(|(end, _)| &text[..end]));
        let reply = beginnings.find(is_whole)?.into();
        Some(SampleCall { asked, reply })
    }
}
