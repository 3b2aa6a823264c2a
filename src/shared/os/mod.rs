//! All that differs from one operating system to the next.

mod android;
mod files;
mod libraries;
mod machine;
#[cfg(unix)]
mod netd;
mod network;
mod processes;
mod signals;
#[cfg(windows)]
mod windows;

#[cfg(windows)]
pub(crate) use self::windows::keep_working_directory_out_of_dll_search;
pub(crate) use self::{
    android::is_android,
    files::{
        cache_dir, clone_stdin, clone_stdout, config_dir, create_memory_file, create_private_dir,
        create_private_file,
    },
    libraries::{
        LIBRARY_PATH, NEEDS_FASTRPC, NPU_IS_EMULATED, genie_library, library_name, library_path, modules_dir,
        program_dir,
    },
    machine::{chipset_names, cpu_name},
    network::{blocking_http_client, http_client, lacks_certificates},
    processes::{adopt, cpu_seconds, resident_bytes, shield_from_interrupts},
    signals::{StopSignal, StopSignals},
};
