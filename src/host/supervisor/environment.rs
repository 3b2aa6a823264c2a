//! The variables that a worker needs for its drivers and its runtime.

use std::{
    env,
    ffi::OsStr,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use crate::shared::{device::Runtime, ipc::Assignment, os};

/// `program_dir` is the folder of the worker's program.
pub(super) fn prepare(command: &mut Command, assignment: &Assignment, program_dir: &Path) {
    // On an abort ggml would start a debugger, and bury the reason under its output.
    command.env("GGML_NO_BACKTRACE", "1");
    if matches!(assignment, Assignment::Engine(_)) {
        // Every step streams all the weights, and huge pages spare most of its TLB misses.
        set_default(command, "GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        // Qualcomm turns this matmul off in its own build of llama.cpp.
        set_default(command, "GGML_OPENCL_ADRENO_XMEM_GEMM", "0");
    }
    let Some(dir) = libraries(assignment, program_dir) else { return };
    // Genie opens the rest of QAIRT by bare names, and a module may have a library beside it.
    if let Some(path) = os::library_path(&dir) {
        command.env(os::LIBRARY_PATH, path);
    }
    // FastRPC looks there for the code that runs on the NPU.
    set_default(command, "ADSP_LIBRARY_PATH", dir);
}

/// The folder of the libraries that the worker is to load, if it loads any.
fn libraries(assignment: &Assignment, program_dir: &Path) -> Option<PathBuf> {
    let of_genie =
        || os::genie_library(program_dir).parent().filter(|dir| dir.is_absolute()).map(PathBuf::from);
    match assignment {
        Assignment::ProbeGenie { .. } => of_genie(),
        Assignment::Engine(spec) if spec.runtime == Runtime::Qairt => of_genie(),
        Assignment::ProbeBackend { .. } => Some(os::modules_dir(program_dir)),
        Assignment::Engine(spec) if spec.lanes().iter().any(|lane| !lane.is_cpu()) => {
            Some(os::modules_dir(program_dir))
        }
        _ => None,
    }
}

/// The user's own value counts, if there is one.
fn set_default(command: &mut Command, name: &str, value: impl AsRef<OsStr>) {
    if env::var_os(name).is_none() {
        command.env(name, value);
    }
}
