//! What differs from one operating system to the next: how a chipset is named, and where
//! Qualcomm's libraries lie.

use std::{
    env::{self, consts},
    fs,
    path::PathBuf,
    process::Command,
};

use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// FastRPC, by which every call reaches the NPU. Windows finds it through the driver, and x86-64
/// has only the emulator, which needs none.
pub(crate) const FASTRPC: Option<&str> =
    if cfg!(all(unix, target_arch = "aarch64")) { Some("libcdsprpc.so") } else { None };

/// Texts in which the system names its chipset, the most exact first.
pub(super) fn chipset_names() -> Vec<String> {
    if cfg!(target_os = "android") {
        let property = Command::new("getprop").arg("ro.soc.model").output();
        property.iter().map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).collect()
    } else if cfg!(windows) {
        vec![cpu_name()]
    } else {
        let files = ["/sys/firmware/devicetree/base/compatible", "/sys/devices/soc0/machine"];
        files.into_iter().filter_map(|path| fs::read_to_string(path).ok()).collect()
    }
}

pub(crate) fn cpu_name() -> String {
    let system = System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
    system.cpus().first().map(|cpu| cpu.brand().trim().to_owned()).unwrap_or_default()
}

/// `SNAPSERVE_QAIRT_LIB`; or libGenie beside the binary, in a QAIRT SDK or in an installed
/// onnxruntime-qnn; or its bare name, for the system's loader to look up.
pub(crate) fn genie_library() -> PathBuf {
    let name = format!("{}Genie{}", consts::DLL_PREFIX, consts::DLL_SUFFIX);
    if let Some(path) = env::var_os("SNAPSERVE_QAIRT_LIB").and_then(|path| std::path::absolute(path).ok()) {
        return if path.is_dir() { path.join(name) } else { path };
    }
    let inside = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    let beside = env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
    let sdk =
        env::var_os("QAIRT_SDK_ROOT").into_iter().flat_map(|root| inside(PathBuf::from(root).join("lib")));
    // An SDK has a folder for each target, such as `aarch64-oe-linux-gcc11.2`.
    let sdk = sdk.filter(|dir| {
        let target = dir.file_name().unwrap_or_default().to_string_lossy();
        target.starts_with(consts::ARCH) && target.contains(consts::OS)
    });
    let prefixes = env::var_os("VIRTUAL_ENV")
        .map(PathBuf::from)
        .into_iter()
        .chain(dirs::home_dir().map(|home| home.join(".local")));
    // `lib/python3.N/site-packages`, or on Windows `Lib/site-packages`.
    let libraries = prefixes.flat_map(|prefix| inside(prefix.join("lib")).chain([prefix.join("Lib")]));
    let wheels = libraries.map(|dir| dir.join("site-packages/onnxruntime_qnn"));
    beside
        .into_iter()
        .chain(sdk)
        .chain(wheels)
        .map(|dir| dir.join(&name))
        .find(|path| path.is_file())
        .unwrap_or(name.into())
}
