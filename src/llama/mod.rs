//! Safe wrappers over the parts of llama.cpp that `llama-cpp-2` hides or lacks.
//!
//! llama.cpp aborts on bad input, so the server process calls nothing here but [`cpu_features`].
#![allow(unsafe_code)]

mod context;
pub(crate) mod cpu_features;
mod log;
mod model;
mod quantize;
mod shim;
mod thread_pool;

use std::sync::OnceLock;

pub(crate) use context::{Context, ContextSize, Row};
use llama_cpp_2::llama_backend::LlamaBackend;
pub(crate) use model::Model;
pub(crate) use quantize::FileType;
pub(crate) use shim::Template;
pub(crate) use thread_pool::ThreadPool;

/// What llama.cpp gave as the reason for a failure.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct LlamaError(String);

pub(crate) fn version() -> String {
    // SAFETY: llama.cpp returns a static C string.
    unsafe { std::ffi::CStr::from_ptr(llama_cpp_sys_2::llama_version()) }.to_string_lossy().into_owned()
}

fn backend() -> &'static LlamaBackend {
    static BACKEND: OnceLock<LlamaBackend> = OnceLock::new();
    BACKEND.get_or_init(|| {
        log::capture();
        LlamaBackend::init().expect("only this function initialises llama.cpp")
    })
}
