//! Where shared libraries lie: our modules, Qualcomm's runtime and the drivers.

use std::{
    env::{self, consts},
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

use super::android::is_android;

/// Every call reaches the NPU through FastRPC. Windows finds that through the driver, and the
/// emulator needs none.
pub(crate) const NEEDS_FASTRPC: bool = cfg!(unix) && !NPU_IS_EMULATED;
pub(crate) const NPU_IS_EMULATED: bool = cfg!(target_arch = "x86_64");

/// The variable with the folders in which the system looks for a library that is named without one.
pub(crate) const LIBRARY_PATH: &str = if cfg!(windows) { "PATH" } else { "LD_LIBRARY_PATH" };

pub(crate) fn library_name(stem: &str) -> String {
    format!("{}{stem}{}", consts::DLL_PREFIX, consts::DLL_SUFFIX)
}

/// The binary's folder. If that is unknown it is the root, and never the working directory.
pub(crate) fn program_dir() -> PathBuf {
    env::current_exe()
        .ok()
        .and_then(|program| Some(program.parent()?.to_owned()))
        .unwrap_or_else(|| "/".into())
}

/// Apart from the binary, because ggml loads every module that it finds beside the CPU's. An Android app
/// names another folder, since the one that holds its programs can have no folder in it.
pub(crate) fn modules_dir(program_dir: &Path) -> PathBuf {
    let named = env::var_os("SNAPSERVE_MODULES_DIR").and_then(|dir| std::path::absolute(dir).ok());
    named.unwrap_or_else(|| program_dir.join("modules"))
}

/// A value of [`LIBRARY_PATH`] that has `first` ahead of today's folders. On Android it ends with the
/// folder of the phone's drivers, in which the system's loader does not look by itself.
pub(crate) fn library_path(first: &Path) -> Option<OsString> {
    let drivers = is_android().then(|| PathBuf::from("/vendor/lib64"));
    env::join_paths([first.to_owned()].into_iter().chain(folders_in(LIBRARY_PATH)).chain(drivers)).ok()
}

/// `SNAPSERVE_QAIRT_LIB`; or libGenie beside the binary, in a QAIRT SDK or in an installed
/// onnxruntime-qnn; or its bare name, for the system's loader to look up.
pub(crate) fn genie_library(program_dir: &Path) -> PathBuf {
    let name = library_name("Genie");
    if let Some(path) = env::var_os("SNAPSERVE_QAIRT_LIB").and_then(|path| std::path::absolute(path).ok()) {
        return if path.is_dir() { path.join(name) } else { path };
    }
    let sdk = folders_in("QAIRT_SDK_ROOT").into_iter().flat_map(|root| children(&root.join("lib")));
    let wheels = python_prefixes().into_iter().flat_map(|prefix| package_folders(&prefix));
    [program_dir.to_owned()]
        .into_iter()
        .chain(sdk.filter(|dir| is_for_this_system(dir)))
        .chain(wheels.map(|dir| dir.join("onnxruntime_qnn")))
        .map(|dir| dir.join(&name))
        .find(|path| path.is_file())
        .unwrap_or(name.into())
}

/// An SDK has a folder for each target, such as `aarch64-oe-linux-gcc11.2` and `aarch64-ubuntu-gcc9.4`.
fn is_for_this_system(dir: &Path) -> bool {
    let target = dir.file_name().unwrap_or_default().to_string_lossy().replace("ubuntu", "linux");
    target.starts_with(consts::ARCH) && target.contains(consts::OS)
}

/// The folders in which a Python may be installed, or keep its user's packages. The active ones come first.
fn python_prefixes() -> Vec<PathBuf> {
    let mut prefixes = [folders_in("VIRTUAL_ENV"), folders_in("CONDA_PREFIX")].concat();
    let home = dirs::home_dir().unwrap_or_else(|| "/".into());
    if cfg!(windows) {
        let inside = |variable, path: &str| -> Vec<PathBuf> {
            folders_in(variable).iter().flat_map(|dir| children(&dir.join(path))).collect()
        };
        let is_python = |dir: &PathBuf| {
            dir.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().starts_with("python"))
        };
        prefixes.extend(folders_in("PATH").into_iter().filter(|dir| dir.join("python.exe").is_file()));
        // These are `pip install --user`, python.org's installer for one user and for all, and its install manager.
        prefixes.extend(inside("APPDATA", "Python"));
        prefixes.extend(inside("LOCALAPPDATA", r"Programs\Python"));
        prefixes.extend(inside("ProgramFiles", "").into_iter().filter(is_python));
        prefixes.extend(inside("LOCALAPPDATA", "Python"));
        let from_the_store = inside("LOCALAPPDATA", "Packages").into_iter().filter(is_python);
        prefixes.extend(from_the_store.flat_map(|app| children(&app.join(r"LocalCache\local-packages"))));
    } else {
        prefixes.extend([home.join(".local"), "/usr/local".into()]);
    }
    prefixes.extend(["miniforge3", "miniconda3", "anaconda3"].map(|name| home.join(name)));
    prefixes
}

/// Where pip puts packages below a prefix.
fn package_folders(prefix: &Path) -> Vec<PathBuf> {
    if cfg!(windows) {
        return vec![prefix.join(r"Lib\site-packages"), prefix.join("site-packages")];
    }
    let versions = children(&prefix.join("lib"));
    versions.iter().flat_map(|dir| [dir.join("site-packages"), dir.join("dist-packages")]).collect()
}

/// An empty entry, which would mean the working directory, is left out.
fn folders_in(variable: &str) -> Vec<PathBuf> {
    let value = env::var_os(variable).unwrap_or_default();
    env::split_paths(&value).filter(|dir| !dir.as_os_str().is_empty()).collect()
}

/// The last name comes first, since that is usually the latest version.
fn children(dir: &Path) -> Vec<PathBuf> {
    let mut paths =
        Vec::from_iter(fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()));
    paths.sort_by(|one, other| other.cmp(one));
    paths
}
