//! Loads libGenie and FastRPC, and asks them for their versions.

use std::{
    ffi::{CString, c_int, c_void},
    path::Path,
};

use libloading::Library;

pub(super) type Status = i32;
pub(super) type Handle = *const c_void;

/// The status of a query whose tokens do not fit the context.
pub(crate) const CONTEXT_FULL: Status = 4;

/// Calls one of Genie's functions that return a status. Each argument is given with its C type.
macro_rules! call {
    ($genie:expr, $name:ident($($argument:expr => $type:ty),*)) => {
        match $genie.function::<unsafe extern "C" fn($($type),*) -> Status>(stringify!($name))?($($argument),*) {
            0 => Ok(()),
            status => Err(GenieError::Call { call: stringify!($name), status }),
        }
    };
}
pub(super) use call;

pub(super) fn c_string(text: &str) -> CString {
    CString::new(text).expect("JSON, paths and numbers have no NUL")
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum GenieError {
    #[error("{0}")]
    Library(String),
    #[error("{call} failed with status {status}, {}; the log has what Genie printed", meaning(*status))]
    Call { call: &'static str, status: Status },
}

fn meaning(status: Status) -> &'static str {
    match status {
        CONTEXT_FULL => "the context is full",
        -3 => "out of memory",
        -4 | -9..=-7 => "genie_config.json is not valid for this version of Genie",
        -1 => "as when a bundle is damaged, or for another chipset, a later QAIRT or a smaller context",
        _ => "an internal error",
    }
}

/// Loads a shared library for the rest of the process's life.
pub(crate) fn load(path: &Path) -> Result<&'static Library, GenieError> {
    // SAFETY: this runs the vendor's initialisers, in a child process that may die of them.
    let library = unsafe { Library::new(path) }.map_err(library_error)?;
    Ok(Box::leak(Box::new(library)))
}

/// Asks FastRPC, which Genie and ggml both reach the NPU through, for the NPU's version.
pub(crate) fn hexagon_version(fastrpc: &Library) -> Option<u32> {
    const CAPABILITY: u32 = 2;
    const COMPUTE_DSP: u32 = 3;
    const ARCHITECTURE: u32 = 6;
    type Control = unsafe extern "C" fn(u32, *mut [u32; 3], u32) -> c_int;

    let mut query = [COMPUTE_DSP, ARCHITECTURE, 0];
    // SAFETY: that is the function's type, and this request takes three words and fills in the last.
    let status = unsafe {
        fastrpc.get::<Control>("remote_handle_control").ok()?(
            CAPABILITY,
            &mut query,
            size_of_val(&query) as u32,
        )
    };
    // The version is in the last two hexadecimal digits: 0x73 is v73.
    format!("{:x}", query[2] & 0xff).parse().ok().filter(|&version| status == 0 && version > 0)
}

fn library_error(error: libloading::Error) -> GenieError {
    GenieError::Library(
        std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string),
    )
}

#[derive(Clone, Copy)]
pub(crate) struct Genie(&'static Library);

impl Genie {
    pub(crate) fn load(path: &Path) -> Result<Self, GenieError> {
        load(path).map(Self)
    }

    /// The version of its API.
    pub(crate) fn version(self) -> Result<String, GenieError> {
        let part = |part| {
            // SAFETY: the getters take nothing and return the number.
            Ok(unsafe {
                self.function::<unsafe extern "C" fn() -> u32>(&format!("Genie_getApi{part}Version"))?()
            })
        };
        Ok(format!("{}.{}.{}", part("Major")?, part("Minor")?, part("Patch")?))
    }

    /// # Safety
    ///
    /// `F` must be the function's type.
    pub(super) unsafe fn function<F: Copy>(self, name: &str) -> Result<F, GenieError> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        unsafe { self.0.get::<F>(name) }.map(|symbol| *symbol).map_err(library_error)
    }
}
