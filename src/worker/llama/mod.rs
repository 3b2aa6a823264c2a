//! Safe wrappers over the parts of llama.cpp that `llama-cpp-2` hides or lacks.
//!
//! llama.cpp aborts on bad input, so the server process calls nothing here but [`cpu_features`].
#![allow(unsafe_code)]

mod cells;
mod context;
pub(crate) mod cpu_features;
mod device;
mod drafter;
mod grammar;
pub(crate) mod hook;
mod layout;
mod log;
mod model;
mod operation;
mod projector;
mod quantize;
mod sequences;
mod shim;
mod thread_pool;

use std::{
    ffi::{CString, OsStr},
    sync::OnceLock,
};

pub(crate) use cells::Cells;
pub(crate) use context::{Context, ContextShape, DRAFT_BATCH, Row};
pub(crate) use device::accelerators;
pub(crate) use drafter::{Head, Ngrams, check_pair};
pub(crate) use grammar::Grammar;
pub(crate) use model::{Model, Pooling};
pub(crate) use operation::Operation;
pub(crate) use projector::{Footprint, Piece, Pieces, Projector, Signal};
pub(crate) use quantize::FileType;
pub(crate) use sequences::Mark;
pub(crate) use shim::{Parsed, Parser, Rendered, Template};
pub(crate) use thread_pool::ThreadPool;

/// What llama.cpp gave as the reason for a failure.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct LlamaError(String);

pub(crate) fn version() -> String {
    // SAFETY: llama.cpp returns a static C string.
    unsafe { std::ffi::CStr::from_ptr(llama_cpp_sys_2::llama_version()) }.to_string_lossy().into_owned()
}

fn init() -> Result<(), LlamaError> {
    static OUTCOME: OnceLock<Result<(), LlamaError>> = OnceLock::new();
    let outcome = OUTCOME.get_or_init(|| {
        log::capture();
        // SAFETY: it is called once, before anything else of llama.cpp's.
        device::load_cpu().map(|()| unsafe {
            llama_cpp_sys_2::llama_backend_init();
            hook::install();
            shim::snapserve_clear_lazily();
        })
    });
    outcome.clone()
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString, LlamaError> {
    CString::new(text.as_ref().as_encoded_bytes()).map_err(|error| LlamaError(error.to_string()))
}
