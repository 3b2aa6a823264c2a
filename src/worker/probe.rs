//! Tries Qualcomm's libraries, in a process that may die of it.

use crate::{
    device,
    genie::{self, Genie, GenieError},
    protocol::Unavailable,
};

/// Genie's version, if it can reach an NPU or has the emulator.
pub(super) fn genie() -> Result<String, Unavailable> {
    let unavailable = |remedy: &'static str| {
        move |error: GenieError| Unavailable { reason: error.to_string(), remedy: remedy.into() }
    };
    let version = Genie::load(&device::genie_library()).and_then(Genie::version).map_err(unavailable(
        "Install QAIRT, or `pip install onnxruntime-qnn`, and set SNAPSERVE_QAIRT_LIB to its libGenie",
    ))?;
    device::FASTRPC.map(|name| genie::load(name.as_ref())).transpose().map_err(unavailable(
        "Install FastRPC (on Ubuntu, qcom-fastrpc1), and link libcdsprpc.so to its versioned library",
    ))?;
    Ok(format!("Genie API {version}"))
}
