//! A model that takes text, as Genie runs it.

use std::{
    ffi::{c_char, c_int, c_void},
    path::Path,
    ptr,
};

use super::library::{Genie, GenieError, Handle, Status, c_string, call};

/// The sentence code for the last part of a query. With the code for a whole one, Genie would put
/// tokens of its own between two queries.
const END: c_int = 3;
/// `GenieDialog_getValue`'s key for the number of tokens in the context.
const OCCUPANCY: c_int = 0;

type TextCallback = extern "C" fn(*const c_char, c_int, *const c_void);
type AllocateCallback = extern "C" fn(usize, *mut *const c_char);

pub(crate) struct Dialog {
    genie: Genie,
    raw: Handle,
}

impl Dialog {
    pub(crate) fn new(genie: Genie, config: &str) -> Result<Self, GenieError> {
        let mut settings: Handle = ptr::null();
        let mut raw: Handle = ptr::null();
        // SAFETY: the types are those of Genie's C API, and the string outlives its call.
        unsafe {
            call!(genie, GenieDialogConfig_createFromJson(
                c_string(config).as_ptr() => *const c_char,
                &mut settings => *mut Handle
            ))?;
            call!(genie, GenieDialog_create(settings => Handle, &mut raw => *mut Handle))?;
            call!(genie, GenieDialogConfig_free(settings => Handle))?;
        }
        Ok(Self { genie, raw })
    }

    /// Appends the text's tokens, and generates until the sampler gives the end token, which is not appended.
    pub(crate) fn query(&mut self, text: &str) -> Result<(), GenieError> {
        extern "C" fn ignore(_: *const c_char, _: c_int, _: *const c_void) {}
        // SAFETY: the dialog is alive, and the string outlives the call.
        unsafe {
            call!(self.genie, GenieDialog_query(
                self.raw => Handle,
                c_string(text).as_ptr() => *const c_char,
                END => c_int,
                ignore => TextCallback,
                ptr::null() => *const c_void
            ))
        }
    }

    /// Empties the context, and goes back to the bundle's own performance policy.
    pub(crate) fn reset(&mut self) -> Result<(), GenieError> {
        // SAFETY: the dialog is alive.
        unsafe { call!(self.genie, GenieDialog_reset(self.raw => Handle)) }
    }

    pub(crate) fn save(&mut self, dir: &Path) -> Result<(), GenieError> {
        let dir = c_string(&dir.to_string_lossy());
        // SAFETY: the dialog is alive, and the string outlives the call.
        unsafe { call!(self.genie, GenieDialog_save(self.raw => Handle, dir.as_ptr() => *const c_char)) }
    }

    pub(crate) fn restore(&mut self, dir: &Path) -> Result<(), GenieError> {
        let dir = c_string(&dir.to_string_lossy());
        // SAFETY: the dialog is alive, and the string outlives the call.
        unsafe { call!(self.genie, GenieDialog_restore(self.raw => Handle, dir.as_ptr() => *const c_char)) }
    }

    /// The tokens in the context. An early Genie does not tell.
    pub(crate) fn occupancy(&self) -> Result<usize, GenieError> {
        extern "C" fn no_allocation(_: usize, _: *mut *const c_char) {}
        let mut kind = 0;
        let mut value = 0_u64;
        // SAFETY: the dialog is alive, and the value's union has eight bytes. A number needs no allocation.
        unsafe {
            call!(self.genie, GenieDialog_getValue(
                self.raw => Handle,
                OCCUPANCY => c_int,
                no_allocation => AllocateCallback,
                &mut kind => *mut c_int,
                &mut value => *mut u64
            ))?;
        }
        Ok(value as u32 as usize)
    }

    /// `policy` is Genie's number for a way to set the NPU's clocks.
    pub(crate) fn set_policy(&mut self, policy: c_int) -> Result<(), GenieError> {
        // SAFETY: the dialog is alive.
        unsafe { call!(self.genie, GenieDialog_setPerformancePolicy(self.raw => Handle, policy => c_int)) }
    }
}
