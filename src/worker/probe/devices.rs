//! Tries drivers and Qualcomm's libraries, in a process that may die of it.

use crate::{
    shared::{
        device::{Accelerator, Backend, Module, Qairt, remedy},
        ipc::{Installation, Unavailable},
        os,
    },
    worker::{
        genie::{self, Genie},
        llama,
    },
};

/// ggml has no kernels for an older NPU, and would try those of this one.
const OLDEST_HEXAGON: u32 = 73;

pub(crate) fn installation() -> Installation {
    let dir = os::program_dir();
    let is_dynamic = cfg!(feature = "dynamic");
    let modules =
        Module::ALL.into_iter().filter(|module| is_dynamic && module.path(&dir).is_file()).collect();
    let [unused_cpu_features, missing_cpu_features] =
        [llama::cpu_features::unused(), llama::cpu_features::missing()]
            .map(|names| names.into_iter().map(String::from).collect());
    Installation {
        dir,
        is_dynamic,
        modules,
        unused_cpu_features,
        missing_cpu_features,
        llama_cpp_version: llama::version(),
    }
}

/// Genie's version, if it can reach an NPU or has the emulator. `hexagon` is the version that the chipset
/// is known to have.
pub(crate) fn genie(hexagon: Option<u32>) -> Result<String, Unavailable> {
    let qairt = Qairt::installed();
    let version = Genie::load(&qairt.library).and_then(Genie::version);
    let version = version.map_err(|error| Unavailable::new(error, remedy::for_genie()))?;
    if let Some(hexagon) = hexagon.or(ask_fastrpc()?) {
        qairt.check_npu(hexagon).map_err(|reason| Unavailable::new(reason, remedy::for_hexagon_version()))?;
    }
    Ok(format!("Genie API {version}"))
}

/// `hexagon` is the version that the chipset is known to have.
pub(crate) fn backend(backend: &Backend, hexagon: Option<u32>) -> Result<Vec<Accelerator>, Unavailable> {
    if backend.module == Module::Hexagon
        && let Some(version) = hexagon.or(ask_fastrpc()?)
        && version < OLDEST_HEXAGON
    {
        let reason = format!("this NPU is Hexagon v{version}, and ggml needs v{OLDEST_HEXAGON} or later");
        return Err(Unavailable::new(reason, "Use the CPU or the GPU, or a QAIRT bundle for this chipset"));
    }
    llama::accelerators(backend).map_err(|error| Unavailable::new(error, remedy::for_driver(backend.module)))
}

/// The Hexagon version, if FastRPC gives it. It is an error to lack FastRPC where it is needed.
fn ask_fastrpc() -> Result<Option<u32>, Unavailable> {
    match genie::load(os::library_name("cdsprpc").as_ref()) {
        Ok(fastrpc) => Ok(genie::hexagon_version(fastrpc)),
        Err(_) if !os::NEEDS_FASTRPC => Ok(None),
        Err(error) => Err(Unavailable::new(error, remedy::for_fastrpc())),
    }
}
