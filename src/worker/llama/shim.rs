//! The Rust side of `shim.cpp`.

use std::{
    ffi::{CStr, c_char, c_void},
    ptr::{self, NonNull},
    slice,
};

use llama_cpp_sys_2 as sys;
use serde::{Deserialize, de::DeserializeOwned};

use super::{LlamaError, Model, c_string};

#[repr(C)]
pub(super) struct Sink {
    target: *mut c_void,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize),
}

unsafe extern "C" {
    pub(super) fn snapserve_clear_lazily();
    fn snapserve_template_new(
        model: *const sys::llama_model,
        source: *const c_char,
        out: *mut *mut c_void,
        sink: Sink,
    ) -> bool;
    fn snapserve_template_free(template: *mut c_void);
    fn snapserve_template_render(
        template: *const c_void,
        json: *const c_char,
        length: usize,
        sink: Sink,
    ) -> bool;
    fn snapserve_parser_new(syntax: *const c_char, length: usize, out: *mut *mut c_void, sink: Sink) -> bool;
    fn snapserve_parser_free(parser: *mut c_void);
    fn snapserve_parse(
        parser: *const c_void,
        text: *const c_char,
        length: usize,
        lenient: bool,
        sink: Sink,
    ) -> bool;
    fn snapserve_accept(grammar: *mut sys::llama_sampler, token: sys::llama_token, sink: Sink) -> bool;
    fn snapserve_context_bytes(context: *const sys::llama_context, out: *mut usize, sink: Sink) -> bool;
    fn snapserve_fallbacks(context: *mut sys::llama_context, sink: Sink) -> bool;
    fn snapserve_projector_usage(
        path: *const c_char,
        params: *const sys::mtmd_context_params,
        bytes: *mut usize,
        max_tokens: *mut i32,
        needs_one_batch: *mut bool,
        sink: Sink,
    ) -> bool;
    pub(super) fn snapserve_step_bytes(model: *const sys::llama_model) -> usize;
    pub(super) fn snapserve_hollow_device() -> sys::ggml_backend_dev_t;
}

/// Makes a call to the shim, and gives the text that it wrote as its result or as its error.
pub(super) fn call(function: impl FnOnce(Sink) -> bool) -> Result<String, LlamaError> {
    unsafe extern "C" fn write(target: *mut c_void, text: *const c_char, length: usize) {
        // SAFETY: `target` is the string below, and the shim passes `length` readable bytes.
        unsafe {
            *target.cast() = String::from_utf8_lossy(slice::from_raw_parts(text.cast(), length)).into_owned()
        };
    }
    let mut text = String::new();
    let ok = function(Sink { target: ptr::from_mut(&mut text).cast(), write });
    if ok { Ok(text) } else { Err(LlamaError(text)) }
}

fn call_for_json<T: DeserializeOwned>(function: impl FnOnce(Sink) -> bool) -> Result<T, LlamaError> {
    serde_json::from_str(&call(function)?).map_err(|error| LlamaError(error.to_string()))
}

pub(super) fn accept(
    grammar: NonNull<sys::llama_sampler>,
    token: sys::llama_token,
) -> Result<(), LlamaError> {
    // SAFETY: the caller's sampler is alive.
    call(|sink| unsafe { snapserve_accept(grammar.as_ptr(), token, sink) }).map(drop)
}

pub(super) fn context_bytes(context: NonNull<sys::llama_context>) -> Result<u64, LlamaError> {
    let mut bytes = 0;
    // SAFETY: the caller's context is alive.
    call(|sink| unsafe { snapserve_context_bytes(context.as_ptr(), &mut bytes, sink) })?;
    Ok(bytes as u64)
}

pub(super) fn fallbacks(context: NonNull<sys::llama_context>) -> Result<Vec<String>, LlamaError> {
    // SAFETY: the caller's context is alive.
    Ok(call(|sink| unsafe { snapserve_fallbacks(context.as_ptr(), sink) })?
        .lines()
        .map(String::from)
        .collect())
}

pub(super) struct ProjectorUsage {
    /// 0 if the file cannot be loaded.
    pub bytes: usize,
    pub max_tokens: Option<u32>,
    /// Whether an image's tokens all attend to each other.
    pub needs_one_batch: bool,
}

pub(super) fn projector_usage(
    path: &CStr,
    params: &sys::mtmd_context_params,
) -> Result<ProjectorUsage, LlamaError> {
    let (mut bytes, mut max_tokens, mut needs_one_batch) = (0, 0, false);
    // SAFETY: every pointer outlives the call.
    call(|sink| unsafe {
        snapserve_projector_usage(
            path.as_ptr(),
            params,
            &mut bytes,
            &mut max_tokens,
            &mut needs_one_batch,
            sink,
        )
    })?;
    Ok(ProjectorUsage { bytes, max_tokens: max_tokens.try_into().ok(), needs_one_batch })
}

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
    /// For calls of the tools, in GBNF. It may be empty.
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
    /// For [`Parser::new`].
    pub syntax: String,
}

impl Template {
    pub(crate) fn new(model: &Model) -> Result<Self, LlamaError> {
        Self::open(model.as_ptr(), "")
    }

    #[cfg(test)]
    pub(crate) fn of_source(source: &str) -> Result<Self, LlamaError> {
        Self::open(ptr::null(), source)
    }

    fn open(model: *const sys::llama_model, source: &str) -> Result<Self, LlamaError> {
        let (mut raw, source) = (ptr::null_mut(), c_string(source)?);
        // SAFETY: the model is null or alive, and the template keeps no pointer into it or the source.
        let abilities =
            call_for_json(|sink| unsafe { snapserve_template_new(model, source.as_ptr(), &mut raw, sink) })?;
        Ok(Self { raw, abilities })
    }

    /// Renders OpenAI's `messages` and `tools`, followed by the opening of the assistant's turn.
    /// `to_inputs` in the shim has the other keys.
    pub(crate) fn render(&self, inputs: &serde_json::Value) -> Result<Rendered, LlamaError> {
        let json = inputs.to_string();
        // SAFETY: the template is alive, and the length is the string's.
        call_for_json(|sink| unsafe {
            snapserve_template_render(self.raw, json.as_ptr().cast(), json.len(), sink)
        })
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        // SAFETY: the template is ours, and nothing uses it after this.
        unsafe { snapserve_template_free(self.raw) };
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
        call(|sink| unsafe { snapserve_parser_new(syntax.as_ptr().cast(), syntax.len(), &mut raw, sink) })?;
        Ok(Self(raw))
    }

    /// The reply may be unfinished. One that departs from the markup is an error, or if `lenient` is read up to there.
    pub(crate) fn parse(&self, reply: &str, lenient: bool) -> Result<Parsed, LlamaError> {
        // SAFETY: the parser is alive, and the length is the string's.
        call_for_json(|sink| unsafe {
            snapserve_parse(self.0, reply.as_ptr().cast(), reply.len(), lenient, sink)
        })
    }
}

impl Drop for Parser {
    fn drop(&mut self) {
        // SAFETY: the parser is ours, and nothing uses it after this.
        unsafe { snapserve_parser_free(self.0) };
    }
}
