//! All that differs from one operating system to the next: how a chipset is named, where libraries
//! lie, and how processes are started and stopped.

use std::{
    env::{self, consts},
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use sysinfo::{CpuRefreshKind, Pid, ProcessRefreshKind, ProcessesToUpdate, RefreshKind, System};

/// Every call reaches the NPU through FastRPC. Windows finds that through the driver, and the
/// emulator needs none.
pub(crate) const NEEDS_FASTRPC: bool = cfg!(unix) && !NPU_IS_EMULATED;
pub(crate) const NPU_IS_EMULATED: bool = cfg!(target_arch = "x86_64");

/// Texts in which the system names its chipset, the most exact first.
pub(crate) fn chipset_names() -> Vec<String> {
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

/// The time for which this process's threads have run, all together.
pub(crate) fn cpu_seconds() -> f64 {
    let mut system = System::new();
    let own = Pid::from_u32(std::process::id());
    system.refresh_processes_specifics(
        ProcessesToUpdate::Some(&[own]),
        false,
        ProcessRefreshKind::nothing().with_cpu(),
    );
    system.process(own).map_or(0.0, |process| process.accumulated_cpu_time() as f64 / 1000.0)
}

/// The bytes that a process has in memory, if it lives.
pub(crate) fn resident_bytes(pid: u32) -> Option<u64> {
    let mut system = System::new();
    let pid = Pid::from_u32(pid);
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
    system.process(pid).map(sysinfo::Process::memory)
}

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

/// Apart from the binary, because ggml loads every module that it finds beside the CPU's.
pub(crate) fn modules_dir(program_dir: &Path) -> PathBuf {
    program_dir.join("modules")
}

/// `SNAPSERVE_QAIRT_LIB`; or libGenie beside the binary, in a QAIRT SDK or in an installed
/// onnxruntime-qnn; or its bare name, for the system's loader to look up.
pub(crate) fn genie_library(program_dir: &Path) -> PathBuf {
    let name = library_name("Genie");
    if let Some(path) = env::var_os("SNAPSERVE_QAIRT_LIB").and_then(|path| std::path::absolute(path).ok()) {
        return if path.is_dir() { path.join(name) } else { path };
    }
    let inside = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());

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
    [program_dir.to_owned()]
        .into_iter()
        .chain(sdk)
        .chain(wheels)
        .map(|dir| dir.join(&name))
        .find(|path| path.is_file())
        .unwrap_or(name.into())
}

/// Keeps the terminal's Ctrl-C from a child. It is for the parent, which may only mean to stop one reply.
pub(crate) fn shield_from_interrupts(command: &mut tokio::process::Command) {
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    command.creation_flags(0x200); // CREATE_NEW_PROCESS_GROUP
}

/// A folder that only its owner can open. On Windows it takes after the one that it is in.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Another handle to what standard output now is.
pub(crate) fn clone_stdout() -> io::Result<File> {
    #[cfg(unix)]
    let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned();
    #[cfg(windows)]
    let handle = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned();
    handle.map(File::from)
}

/// Has Linux end this child, and not the server or another program, when memory runs out.
pub(crate) fn offer_to_oom_killer(pid: u32) {
    if cfg!(any(target_os = "linux", target_os = "android")) {
        _ = fs::write(format!("/proc/{pid}/oom_score_adj"), "1000");
    }
}

/// A worker's memory holds conversations, and many systems store the core dump of a process that aborts.
pub(crate) fn keep_memory_out_of_core_dumps(pid: u32) {
    if cfg!(any(target_os = "linux", target_os = "android")) {
        _ = fs::write(format!("/proc/{pid}/coredump_filter"), "0");
    }
}

/// Interrupts and requests to terminate. They no longer end the process once this is made.
#[cfg(unix)]
pub(crate) struct StopSignals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl StopSignals {
    pub(crate) fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    pub(crate) async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

#[cfg(windows)]
pub(crate) struct StopSignals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl StopSignals {
    pub(crate) fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    pub(crate) async fn next(&mut self) {
        self.0.recv().await;
    }
}
