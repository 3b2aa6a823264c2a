//! The Rust side of `shim.cpp`.

use std::{
    ffi::{c_char, c_void},
    ptr::{self, NonNull},
    slice,
};

use llama_cpp_sys_2 as sys;
use serde::Deserialize;

use super::{LlamaError, Model};

#[repr(C)]
struct Sink {
    target: *mut c_void,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize),
}

unsafe extern "C" {
    fn snapserve_template_new(model: *const sys::llama_model, out: *mut *mut c_void, sink: Sink) -> bool;
    fn snapserve_template_free(template: *mut c_void);
    fn snapserve_template_render(
        template: *const c_void,
        json: *const c_char,
        length: usize,
        sink: Sink,
    ) -> bool;
    fn snapserve_context_bytes(context: *const sys::llama_context, out: *mut usize, sink: Sink) -> bool;
    fn snapserve_fallbacks(context: *mut sys::llama_context, sink: Sink) -> bool;
}

/// Makes a call to the shim, and gives the text that it wrote as its result or as its error.
fn call(function: impl FnOnce(Sink) -> bool) -> Result<String, LlamaError> {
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

/// A model's Jinja chat template, or ChatML if it has none.
pub(crate) struct Template(*mut c_void);

#[derive(Debug, Deserialize)]
pub(crate) struct Rendered {
    /// It lacks the BOS of a model whose tokenizer adds one.
    pub prompt: String,
    pub stop: Vec<String>,
}

impl Template {
    pub(crate) fn new(model: &Model) -> Result<Self, LlamaError> {
        let mut raw = ptr::null_mut();
        // SAFETY: the model is alive, and the template keeps no pointer into it.
        call(|sink| unsafe { snapserve_template_new(model.as_ptr(), &mut raw, sink) })?;
        Ok(Self(raw))
    }

    /// Renders OpenAI messages, followed by the opening of the assistant's turn.
    pub(crate) fn render(&self, messages: &serde_json::Value) -> Result<Rendered, LlamaError> {
        let json = messages.to_string();
        // SAFETY: the template is alive, and the length is the string's.
        let json = call(|sink| unsafe {
            snapserve_template_render(self.0, json.as_ptr().cast(), json.len(), sink)
        })?;
        serde_json::from_str(&json).map_err(|error| LlamaError(error.to_string()))
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        // SAFETY: the template is ours, and nothing uses it after this.
        unsafe { snapserve_template_free(self.0) };
    }
}
