//! Takes llama.cpp's log, which is the only place where it says why a call failed.

use std::{
    cell::RefCell,
    ffi::{CStr, c_char, c_void},
    ptr,
};

use llama_cpp_sys_2 as sys;

use super::LlamaError;

thread_local! {
    /// The first error is the cause. Those after it are each caller's "failed to load".
    static FIRST_ERROR: RefCell<Option<String>> = const { RefCell::new(None) };
}

pub(super) fn capture() {
    // SAFETY: the callback lives for ever and uses no user data.
    unsafe {
        sys::llama_log_set(Some(on_log), ptr::null_mut());
        sys::mtmd_helper_log_set(Some(on_log), ptr::null_mut());
    }
}

/// Runs `call`, and explains a `None` by what llama.cpp logged meanwhile.
pub(super) fn explained<T>(call: impl FnOnce() -> Option<T>) -> Result<T, LlamaError> {
    explained_or("llama.cpp gave no reason", call)
}

pub(super) fn explained_or<T>(silence: &str, call: impl FnOnce() -> Option<T>) -> Result<T, LlamaError> {
    FIRST_ERROR.take();
    call().ok_or_else(|| LlamaError(FIRST_ERROR.take().unwrap_or_else(|| silence.into())))
}

unsafe extern "C" fn on_log(level: sys::ggml_log_level, text: *const c_char, _: *mut c_void) {
    // SAFETY: llama.cpp passes a C string that outlives this call.
    let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
    let text = text.trim();
    if level == sys::GGML_LOG_LEVEL_ERROR {
        // Messages begin with the name of the C++ function, which tells a user nothing.
        let cause =
            text.split_once(": ").filter(|(name, _)| !name.contains(' ')).map_or(text, |split| split.1);
        FIRST_ERROR.with_borrow_mut(|first| _ = first.get_or_insert_with(|| cause.into()));
    }
    tracing::debug!(target: "llama.cpp", "{text}");
}
