//! The callback that Genie asks for each next token. Its own sampler and stop strings have faults.

use std::{
    ffi::{c_char, c_void},
    slice,
};

use super::library::{Genie, GenieError, Status, c_string, call};

/// The name by which a configuration refers to the callback.
pub(crate) const SAMPLER: &str = "snapserve";

type Answer = Box<dyn FnMut(&[f32]) -> i32>;
type Callback = unsafe extern "C" fn(u32, *const c_void, u32, *mut i32, *const c_void);

/// `answer` is given logits, and picks the next token. Genie keeps it for the rest of the process's life.
pub(crate) fn register_sampler(
    genie: Genie,
    answer: impl FnMut(&[f32]) -> i32 + 'static,
) -> Result<(), GenieError> {
    let state = Box::into_raw(Box::new(Box::new(answer) as Answer));
    // SAFETY: the types are those of Genie's C API. The name outlives the call, and the state is never freed.
    unsafe {
        call!(genie, GenieSampler_registerUserDataCallback(
            c_string(SAMPLER).as_ptr() => *const c_char,
            sample => Callback,
            state.cast() => *const c_void
        ))
    }
}

unsafe extern "C" fn sample(
    bytes: u32,
    logits: *const c_void,
    _: u32,
    token: *mut i32,
    state: *const c_void,
) {
    // SAFETY: `state` is the registered `Answer`, and Genie asks one question at a time. It passes
    // `bytes` of f32 logits and room for a token.
    unsafe {
        let answer = &mut *state.cast_mut().cast::<Answer>();
        *token = answer(slice::from_raw_parts(logits.cast(), bytes as usize / size_of::<f32>()));
    }
}
