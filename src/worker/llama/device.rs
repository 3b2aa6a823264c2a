//! Loads ggml's accelerators, and finds their devices.
//!
//! Loading an accelerator's module starts its driver, so a process loads only those that it needs.

use std::{
    ffi::{CStr, c_char},
    mem,
};

use llama_cpp_sys_2 as sys;

use super::{LlamaError, cpu::function, error::c_string, init::init, log};
use crate::shared::{
    device::{Accelerator, Backend, Module, PowerMode},
    os,
};

/// The backend's devices, under ggml's names. There is at least one.
pub(crate) fn accelerators(backend: &Backend) -> Result<Vec<Accelerator>, LlamaError> {
    // SAFETY: ggml's names are C strings that live as long as their devices, which is for ever.
    let text = |text| unsafe { CStr::from_ptr(text) }.to_string_lossy().trim().to_owned();
    let describe = |(index, device)| {
        // SAFETY: as above.
        let (name, description) =
            unsafe { (sys::ggml_backend_dev_name(device), sys::ggml_backend_dev_description(device)) };
        // The other modules have no address to give, so their drivers are spared the question.
        let pci_id = matches!(backend.module, Module::Cuda | Module::Vulkan).then(|| {
            // SAFETY: the device is live, and all zeroes are valid properties for ggml to fill in.
            unsafe {
                let mut properties: sys::ggml_backend_dev_props = mem::zeroed();
                sys::ggml_backend_dev_get_props(device, &mut properties);
                properties.device_id
            }
        });
        Accelerator {
            name: text(name),
            description: text(description),
            backend: backend.clone(),
            index,
            pci_id: pci_id.filter(|id| !id.is_null()).map(text),
            alias_of: None,
        }
    };
    Ok(open(backend)?.into_iter().enumerate().map(describe).collect())
}

/// Our patch to the Hexagon module adds the function for this. It numbers the modes in their order.
pub(crate) fn set_power_mode(session: &Accelerator, mode: PowerMode) -> Result<(), LlamaError> {
    type SetPowerMode = unsafe extern "C" fn(sys::ggml_backend_dev_t, u32) -> bool;

    let device = find(session)?;
    // SAFETY: the device is live, and that is the function's type in the patch.
    let is_set = unsafe {
        let set: SetPowerMode =
            function(sys::ggml_backend_dev_backend_reg(device), c"ggml_hexagon_set_clocks")?;
        set(device, mode as u32)
    };
    if is_set { Ok(()) } else { Err(LlamaError("the NPU refused it".into())) }
}

pub(super) fn find(accelerator: &Accelerator) -> Result<sys::ggml_backend_dev_t, LlamaError> {
    let device = open(&accelerator.backend)?.get(accelerator.index).copied();
    device.ok_or_else(|| LlamaError(format!("{} is gone", accelerator.name)))
}

/// To open a backend again gives the same devices.
fn open(backend: &Backend) -> Result<Vec<sys::ggml_backend_dev_t>, LlamaError> {
    type AddServer = unsafe extern "C" fn(*const c_char) -> sys::ggml_backend_reg_t;

    init()?;
    let path = c_string(backend.module.path(&os::program_dir()))?;
    let server = backend.server.as_ref().map(c_string).transpose()?;
    // SAFETY: the strings outlive the calls, no registry is used if it is null, and `AddServer` is
    // the declaration in ggml-rpc.h.
    log::explained_or("it found no device", || unsafe {
        let mut registry = sys::ggml_backend_load(path.as_ptr()).as_mut()?;
        if let Some(server) = &server {
            let add_server: AddServer = function(registry, c"ggml_backend_rpc_add_server").ok()?;
            registry = add_server(server.as_ptr()).as_mut()?;
        }
        let count = sys::ggml_backend_reg_dev_count(registry);
        (count > 0).then(|| (0..count).map(|index| sys::ggml_backend_reg_dev_get(registry, index)).collect())
    })
}
