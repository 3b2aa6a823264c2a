//! Starts llama.cpp, once in a process.

use std::{ffi::CStr, sync::OnceLock};

use llama_cpp_sys_2 as sys;

use super::{LlamaError, cpu, hook, log, shim};

pub(crate) fn version() -> String {
    // SAFETY: llama.cpp returns a static C string.
    unsafe { CStr::from_ptr(sys::llama_version()) }.to_string_lossy().into_owned()
}

pub(super) fn init() -> Result<(), LlamaError> {
    static OUTCOME: OnceLock<Result<(), LlamaError>> = OnceLock::new();
    let outcome = OUTCOME.get_or_init(|| {
        log::capture();
        cpu::load()?;
        // SAFETY: this runs once, before anything else of llama.cpp's.
        unsafe {
            sys::llama_backend_init();
            hook::install();
            shim::snapserve_clear_lazily();
        }
        Ok(())
    });
    outcome.clone()
}
