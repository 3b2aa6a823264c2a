//! ggml's CPU backend. In the dynamic build it is a module, so its functions are found by name.

use std::{ffi::CStr, mem};

use llama_cpp_sys_2 as sys;

use super::{LlamaError, error::c_string};
use crate::shared::os;

/// In the dynamic build, loads the best of the CPU modules. If llama.cpp starts with no backend, it
/// searches the working directory for some.
pub(super) fn load() -> Result<(), LlamaError> {
    if !cfg!(feature = "dynamic") {
        return Ok(());
    }
    let dir = os::program_dir();
    let c_dir = c_string(&dir)?;
    // SAFETY: the string outlives the call.
    unsafe { sys::ggml_backend_load_all_from_path(c_dir.as_ptr()) };
    let missing = || LlamaError(format!("{} has no ggml-cpu library for this CPU", dir.display()));
    if registry().is_null() { Err(missing()) } else { Ok(()) }
}

pub(super) fn registry() -> sys::ggml_backend_reg_t {
    // SAFETY: the name is a C string.
    unsafe { sys::ggml_backend_reg_by_name(c"CPU".as_ptr()) }
}

/// A function that a backend offers by name.
///
/// # Safety
///
/// The registry is a live one, and `F` is that function's pointer type.
pub(super) unsafe fn function<F>(registry: sys::ggml_backend_reg_t, name: &CStr) -> Result<F, LlamaError> {
    // SAFETY: by the contract above.
    let function: Option<F> =
        unsafe { mem::transmute_copy(&sys::ggml_backend_reg_get_proc_address(registry, name.as_ptr())) };
    function.ok_or_else(|| LlamaError(format!("ggml's backend lacks {}", name.to_string_lossy())))
}

/// The buffer types in which the CPU repacks weights, in the order in which they are offered a weight.
///
/// # Safety
///
/// The CPU's backend is loaded.
pub(super) unsafe fn extra_buffer_types() -> Result<Vec<sys::ggml_backend_buffer_type_t>, LlamaError> {
    type List = unsafe extern "C" fn(sys::ggml_backend_dev_t) -> *const sys::ggml_backend_buffer_type_t;
    // SAFETY: that is the type in ggml-backend.h, and the list ends in a null.
    unsafe {
        let list: List = function(registry(), c"ggml_backend_dev_get_extra_bufts")?;
        let types = list(sys::ggml_backend_reg_dev_get(registry(), 0));
        Ok((0..).map(|index| *types.add(index)).take_while(|kind| !kind.is_null()).collect())
    }
}
