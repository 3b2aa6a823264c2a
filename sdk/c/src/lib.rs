//! snapserve's C interface. The comments on its functions become those of `include/snapserve.h`.
//!
//! This file holds what is unsafe: pointers, and the guard against panics. [`handles`] does the work.

mod handles;
mod instance;
mod mailbox;

use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    panic::{self, AssertUnwindSafe},
};

use snapserve::Ending;

/// An open service: a store of models, a scheduler and its worker processes.
pub type ServiceHandle = u64;

/// A request that has been made and not yet waited for.
pub type RequestHandle = u64;

/// Takes one event of a streamed reply, as JSON. The text belongs to the library, and is valid only during the
/// call. The callback may call any function here. It must return, and not throw or jump.
pub type EventCallback = Option<unsafe extern "C" fn(event: *const c_char, user_data: *mut c_void)>;

/// Starts a service, and returns when the models that `settings` names are fetched and loaded.
///
/// `settings` is a JSON object with the keys of the TOML file of settings. It must have `worker_program`: the
/// path of the snapserve binary that came with this library. Accelerators' modules are found beside that.
///
/// Gives 0 if it fails. `*reply` is then the error, and otherwise `{"version": ...}`.
///
/// # Safety
///
/// `settings` is a string or NULL, and `reply` can be written to or is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn snapserve_open(settings: *const c_char, reply: *mut *mut c_char) -> ServiceHandle {
    // SAFETY: the caller promises a string or NULL.
    let opened = guarded(|| handles::open(unsafe { text(settings, "settings") }?));
    let version = concat!(r#"{"version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
    // SAFETY: the caller promises that it can be written to, or is NULL.
    unsafe { hand_over(opened.as_ref().map_or_else(|failure| failure.body.get(), |_| version), reply) };
    opened.unwrap_or(0)
}

/// Makes a request of any route of the HTTP API, such as "POST" and "/v1/chat/completions", and returns at once.
/// `body` is JSON, or NULL. Requests run side by side, and no socket is opened.
///
/// Pass the result to snapserve_wait exactly once. That frees the request, and reports any failure.
///
/// # Safety
///
/// `method`, `path` and `body` are each a string or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn snapserve_request(
    service: ServiceHandle,
    method: *const c_char,
    path: *const c_char,
    body: *const c_char,
) -> RequestHandle {
    let request = || {
        // SAFETY: the caller promises strings or NULL.
        let (method, path, body) = unsafe { (text(method, "method")?, text(path, "path")?, bytes(body)) };
        handles::request(service, method, path, body.unwrap_or_default())
    };
    guarded(|| Ok(guarded(request).unwrap_or_else(handles::failed_request))).unwrap_or(0)
}

/// Waits for a request's end, and gives its status.
///
/// If its body had `"stream": true`, `on_event` is called on this thread with each event, and after a success
/// `*reply` is `null`. Otherwise `*reply` is the whole reply. `on_event` may be NULL. Events are kept until they are
/// waited for, so a slow callback holds up no other request.
///
/// # Safety
///
/// `on_event` may be called with `user_data`, and `reply` can be written to or is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn snapserve_wait(
    request: RequestHandle,
    on_event: EventCallback,
    user_data: *mut c_void,
    reply: *mut *mut c_char,
) -> c_int {
    let pass_on = |event: &str| {
        if let Some(on_event) = on_event {
            // SAFETY: the caller promises that it takes `user_data`. The text outlives the call.
            unsafe { on_event(c_string(event).as_ptr(), user_data) };
        }
    };
    let (Ok(ending) | Err(ending)) = guarded(|| handles::wait(request, pass_on));
    // SAFETY: the caller promises that it can be written to, or is NULL.
    unsafe { hand_over(ending.body.get(), reply) };
    ending.status.into()
}

/// Stops a request's work, wherever it is. Its snapserve_wait gets no further event, and gives 499 unless the
/// request had ended. A handle that is stale is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn snapserve_cancel(request: RequestHandle) {
    _ = guarded(|| {
        handles::cancel(request);
        Ok(())
    });
}

/// Ends a service, and returns when its worker processes and threads are gone. Requests that had not ended get
/// the status 503, and must still be waited for. A handle that is stale is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn snapserve_close(service: ServiceHandle) {
    _ = guarded(|| {
        handles::close(service);
        Ok(())
    });
}

/// Frees a reply.
///
/// # Safety
///
/// `reply` is NULL, or a reply of this library's that has been neither changed nor freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn snapserve_free(reply: *mut c_char) {
    if !reply.is_null() {
        // SAFETY: `hand_over` made it with `into_raw`.
        drop(unsafe { CString::from_raw(reply) });
    }
}

/// Makes an error of a panic, which would otherwise abort the caller's process.
fn guarded<T>(work: impl FnOnce() -> Result<T, Ending>) -> Result<T, Ending> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Ending::panicked()))
}

/// # Safety
///
/// `pointer` is NULL, or a string that lives as long as the result.
unsafe fn bytes<'a>(pointer: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: as this function requires.
    (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_bytes())
}

/// # Safety
///
/// As for [`bytes`].
unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str, Ending> {
    // SAFETY: as this function requires.
    let bytes = unsafe { bytes(pointer) }.ok_or_else(|| Ending::refused(format_args!("`{name}` is NULL")))?;
    str::from_utf8(bytes).map_err(|cause| Ending::refused(format_args!("`{name}` is not UTF-8: {cause}")))
}

/// # Safety
///
/// `place` can be written to, or is NULL.
unsafe fn hand_over(json: &str, place: *mut *mut c_char) {
    if !place.is_null() {
        // SAFETY: as this function requires.
        unsafe { place.write(c_string(json).into_raw()) };
    }
}

/// JSON escapes every NUL, so the default is never taken.
fn c_string(json: &str) -> CString {
    CString::new(json).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error() {
        let ending = guarded::<()>(|| panic!("a fault")).unwrap_err();
        assert!(ending.status == 500 && ending.body.get().contains("\"server_error\""));
    }

    #[test]
    fn the_generated_header_is_current() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(folder));
        let mut generated = Vec::new();
        builder.with_src(folder.join("src/lib.rs")).generate().unwrap().write(&mut generated);
        let path = folder.join("include/snapserve.h");
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        let is_current = std::fs::read(path).unwrap() == generated;
        assert!(is_current, "run `UPDATE_GENERATED=1 tests/run quick generated`, and commit the result");
    }
}
