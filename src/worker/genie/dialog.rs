//! A model on the NPU, as Genie runs it.
//!
//! Genie is given tokens, and asks a callback for each next one. So its own tokenizer, sampler and
//! stop strings, each of which has faults, are never used.

use std::{
    ffi::{CString, c_char, c_int, c_void},
    ptr, slice,
};

use super::library::{Genie, GenieError, Status};

/// The name by which a dialog's configuration refers to our callback.
pub(crate) const SAMPLER: &str = "snapserve";

/// `GenieDialog_query`'s sentence code for a query that is whole in itself.
const COMPLETE: c_int = 0;
/// `GenieDialog_getValue`'s key for the number of tokens in the context.
const OCCUPANCY: c_int = 0;

type Handle = *const c_void;

type SampleCallback = unsafe extern "C" fn(u32, *const c_void, u32, *mut i32, *const c_void);
type TokenCallback = extern "C" fn(*const u32, u32, c_int, *const c_void);
type AllocateCallback = extern "C" fn(usize, *mut *const c_char);
type GetValue = unsafe extern "C" fn(Handle, c_int, AllocateCallback, *mut c_int, *mut u64) -> Status;

/// Calls one of Genie's functions that return a status. Each argument is given with its C type.
macro_rules! call {
    ($genie:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        match $genie.function::<unsafe extern "C" fn($($type),*) -> Status>(stringify!($name))?($($argument),*) {
            0 => Ok(()),
            status => Err(GenieError::Call { call: stringify!($name), status }),
        }
    };
}

/// What Genie asks of the callback.
pub(crate) struct Question<'a> {
    pub logits: &'a [f32],
    /// The tokens in the context, where Genie tells. It lags behind after a query's first question.
    pub occupancy: Option<usize>,
}

struct Callback {
    dialog: Handle,
    get_value: Option<GetValue>,
    answer: Box<dyn FnMut(Question) -> i32>,
}

/// A model on the NPU. It lives until the process ends, as a callback's registration does, and
/// there can be only one.
pub(crate) struct Dialog {
    genie: Genie,
    raw: Handle,
}

impl Dialog {
    /// `config` must choose the custom sampler [`SAMPLER`]. `answer` picks each next token; the
    /// configuration's end token ends the query.
    pub(crate) fn new(
        genie: Genie,
        config: &str,
        max_tokens: u32,
        answer: impl FnMut(Question) -> i32 + 'static,
    ) -> Result<Self, GenieError> {
        let text = |text: &str| CString::new(text).expect("JSON has no NUL");
        let mut settings: Handle = ptr::null();
        let mut raw: Handle = ptr::null();
        // SAFETY: the types are those of Genie's C API. The strings outlive their calls, the
        // callback's state is never freed, and nothing calls back before the first query.
        unsafe {
            let get_value = genie.function("GenieDialog_getValue").ok();
            let callback =
                Box::into_raw(Box::new(Callback { dialog: raw, get_value, answer: Box::new(answer) }));
            call!(genie, GenieSampler_registerUserDataCallback(
                text(SAMPLER).as_ptr() => *const c_char,
                sample => SampleCallback,
                callback.cast() => *const c_void
            ))?;
            call!(genie, GenieDialogConfig_createFromJson(
                text(config).as_ptr() => *const c_char,
                &mut settings => *mut Handle
            ))?;
            call!(genie, GenieDialog_create(settings => Handle, &mut raw => *mut Handle))?;
            (*callback).dialog = raw;
            call!(genie, GenieDialogConfig_free(settings => Handle))?;
            call!(genie, GenieDialog_setMaxNumTokens(raw => Handle, max_tokens => u32))?;
        }
        Ok(Self { genie, raw })
    }

    /// Appends the tokens, and generates until the callback gives the end token. If the context is
    /// not empty, Genie first appends that end token itself.
    pub(crate) fn query(&mut self, tokens: &[i32]) -> Result<(), GenieError> {
        extern "C" fn ignore(_: *const u32, _: u32, _: c_int, _: *const c_void) {}
        // SAFETY: the dialog is alive, and the length is the slice's.
        unsafe {
            call!(self.genie, GenieDialog_tokenQuery(
                self.raw => Handle,
                tokens.as_ptr().cast() => *const u32,
                tokens.len() as u32 => u32,
                COMPLETE => c_int,
                ignore => TokenCallback,
                ptr::null() => *const c_void
            ))
        }
    }

    pub(crate) fn reset(&mut self) -> Result<(), GenieError> {
        // SAFETY: the dialog is alive.
        unsafe { call!(self.genie, GenieDialog_reset(self.raw => Handle)) }
    }
}

unsafe extern "C" fn sample(
    bytes: u32,
    logits: *const c_void,
    _: u32,
    token: *mut i32,
    state: *const c_void,
) {
    extern "C" fn no_allocation(_: usize, _: *mut *const c_char) {}
    // SAFETY: `state` is the registered `Callback`, and Genie asks one question at a time. It
    // passes `bytes` of f32 logits and room for a token. A number needs no allocation.
    unsafe {
        let callback = &mut *state.cast_mut().cast::<Callback>();
        let mut kind = 0;
        let mut value = 0;
        let told = callback
            .get_value
            .is_some_and(|get| get(callback.dialog, OCCUPANCY, no_allocation, &mut kind, &mut value) == 0);
        let logits = slice::from_raw_parts(logits.cast(), bytes as usize / size_of::<f32>());
        *token = (callback.answer)(Question { logits, occupancy: told.then_some(value as u32 as usize) });
    }
}
