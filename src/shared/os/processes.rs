//! Starts child processes apart from the terminal, ties them to the server, and measures processes.

use std::fs;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tokio::process::{Child, Command};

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

/// Keeps the terminal's Ctrl-C from a child. It is for the parent, which may only mean to stop one reply.
///
/// Windows ends every process of a console that is closed. So there, a child that does not write to the
/// terminal has no console, and lives to finish its requests.
#[cfg_attr(unix, expect(unused_variables))]
pub(crate) fn shield_from_interrupts(command: &mut Command, writes_to_terminal: bool) {
    #[cfg(unix)]
    command.process_group(0);
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS};
        command.creation_flags(if writes_to_terminal { CREATE_NEW_PROCESS_GROUP } else { DETACHED_PROCESS });
    }
}

/// Tells the system how to treat a worker that has just started.
pub(crate) fn adopt(worker: &Child) {
    if let Some(pid) = worker.id().filter(|_| cfg!(any(target_os = "linux", target_os = "android"))) {
        // When memory runs out, Linux is to end this process, and not the server or another program.
        _ = fs::write(format!("/proc/{pid}/oom_score_adj"), "1000");
        // Its memory holds conversations, and many systems store the core dump of a process that aborts.
        _ = fs::write(format!("/proc/{pid}/coredump_filter"), "0");
    }
    #[cfg(windows)]
    if let Err(error) = super::windows::add_to_job(worker) {
        tracing::warn!(
            "a worker that hangs may outlive the server, because it cannot join a job object: {error}"
        );
    }
}
