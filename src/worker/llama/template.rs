//! llama.cpp's chat templates, and the parsers that it derives from them.

use std::{ffi::c_void, ptr};

use serde::Deserialize;

use super::{
    GgufModel, LlamaError,
    error::c_string,
    shim::{self, call, call_for_json},
};

/// A model's Jinja chat template, or ChatML if it has none.
pub(crate) struct Template {
    raw: *mut c_void,
    pub abilities: Abilities,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Abilities {
    /// It describes tools to the model.
    pub supports_tools: bool,
    /// It renders earlier calls.
    pub supports_tool_calls: bool,
    pub supports_parallel_tool_calls: bool,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Rendered {
    /// It lacks the BOS of a model whose tokenizer adds one.
    pub prompt: String,
    pub stop: Vec<String>,
    /// The end of the prompt, which opens the assistant's turn.
    pub generation_prompt: String,
    /// The GBNF grammar for calls of the tools. It may be empty.
    pub grammar: String,
    /// The patterns that wake a lazy grammar.
    pub triggers: Vec<String>,
    /// The text that begins a call, if a fixed one does.
    pub call_marker: Option<String>,
    pub thinking_start: String,
    /// Empty for a model that does not reason.
    pub thinking_ends: Vec<String>,
    /// The markup that the parser must see.
    pub preserved: Vec<String>,
    /// What [`Parser::new`] takes.
    pub syntax: String,
}

impl Template {
    /// A `source` that is not empty takes the place of the model's own.
    pub(crate) fn new(model: &GgufModel, source: &str) -> Result<Self, LlamaError> {
        Self::open(Some(model), source)
    }

    #[cfg(test)]
    pub(crate) fn of_source(source: &str) -> Result<Self, LlamaError> {
        Self::open(None, source)
    }

    fn open(model: Option<&GgufModel>, source: &str) -> Result<Self, LlamaError> {
        let model = model.map_or(ptr::null_mut(), GgufModel::as_ptr);
        let mut raw = ptr::null_mut();
        let source = c_string(source)?;
        // SAFETY: the model is null or alive, and the template keeps no pointer into it or the source.
        let abilities = call_for_json(|sink| unsafe {
            shim::snapserve_template_new(model, source.as_ptr(), &mut raw, sink)
        })?;
        Ok(Self { raw, abilities })
    }

    /// Renders OpenAI's `messages` and `tools`, followed by the opening of the assistant's turn.
    /// `to_inputs` in the shim has the other keys.
    pub(crate) fn render(&self, inputs: &serde_json::Value) -> Result<Rendered, LlamaError> {
        let json = inputs.to_string();
        // SAFETY: the template is alive, and the length is the string's.
        call_for_json(|sink| unsafe {
            shim::snapserve_template_render(self.raw, json.as_ptr().cast(), json.len(), sink)
        })
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        // SAFETY: the template is ours, and nothing uses it after this.
        unsafe { shim::snapserve_template_free(self.raw) };
    }
}

/// Takes a reply in a template's markup apart.
pub(crate) struct Parser(*mut c_void);

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Parsed {
    pub reasoning: String,
    pub content: String,
    /// Each tool's name, and its arguments as JSON.
    pub calls: Vec<(String, String)>,
}

impl Parser {
    pub(crate) fn new(syntax: &str) -> Result<Self, LlamaError> {
        let mut raw = ptr::null_mut();
        // SAFETY: the length is the string's.
        call(|sink| unsafe {
            shim::snapserve_parser_new(syntax.as_ptr().cast(), syntax.len(), &mut raw, sink)
        })?;
        Ok(Self(raw))
    }

    /// The reply may be unfinished. One that departs from the markup is an error, or if `lenient` is read up to there.
    pub(crate) fn parse(&self, reply: &str, lenient: bool) -> Result<Parsed, LlamaError> {
        // SAFETY: the parser is alive, and the length is the string's.
        call_for_json(|sink| unsafe {
            shim::snapserve_parse(self.0, reply.as_ptr().cast(), reply.len(), lenient, sink)
        })
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        // SAFETY: the parser is ours, and nothing uses it after this.
        unsafe { shim::snapserve_parser_free(self.0) };
    }
}
