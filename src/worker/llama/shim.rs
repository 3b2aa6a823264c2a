//! Declares the functions of `shim.cpp`, and takes the text that they write.

use std::{
    ffi::{c_char, c_void},
    ptr, slice,
};

use llama_cpp_sys_2 as sys;
use serde::de::DeserializeOwned;

use super::LlamaError;

#[repr(C)]
pub(super) struct Sink {
    target: *mut c_void,
    write: unsafe extern "C" fn(*mut c_void, *const c_char, usize),
}

unsafe extern "C" {
    pub(super) fn snapserve_clear_lazily();
    pub(super) fn snapserve_template_new(
        model: *const sys::llama_model,
        source: *const c_char,
        out: *mut *mut c_void,
        sink: Sink,
    ) -> bool;
    pub(super) fn snapserve_template_free(template: *mut c_void);
    pub(super) fn snapserve_template_render(
        template: *const c_void,
        json: *const c_char,
        length: usize,
        sink: Sink,
    ) -> bool;
    pub(super) fn snapserve_parser_new(
        syntax: *const c_char,
        length: usize,
        out: *mut *mut c_void,
        sink: Sink,
    ) -> bool;
    pub(super) fn snapserve_parser_free(parser: *mut c_void);
    pub(super) fn snapserve_parse(
        parser: *const c_void,
        text: *const c_char,
        length: usize,
        lenient: bool,
        sink: Sink,
    ) -> bool;
    pub(super) fn snapserve_accept(
        grammar: *mut sys::llama_sampler,
        token: sys::llama_token,
        sink: Sink,
    ) -> bool;
    pub(super) fn snapserve_context_bytes(
        context: *const sys::llama_context,
        out: *mut usize,
        sink: Sink,
    ) -> bool;
    pub(super) fn snapserve_fallbacks(context: *mut sys::llama_context, sink: Sink) -> bool;
    pub(super) fn snapserve_projector_usage(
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

pub(super) fn call_for_json<T: DeserializeOwned>(
    function: impl FnOnce(Sink) -> bool,
) -> Result<T, LlamaError> {
    serde_json::from_str(&call(function)?).map_err(|error| LlamaError(error.to_string()))
}
