//! The machine that models run on.

mod cpu;

pub(crate) use cpu::Cpu;
use sysinfo::{MemoryRefreshKind, System};

use crate::llama::cpu_features;

/// The name of the device that serves, in replies, reports and metrics.
pub(crate) const CPU: &str = "cpu";

/// Whether a choice of device can be served. The error reads on from the name of the field.
pub(crate) fn check(name: &str) -> Result<(), String> {
    match name.to_lowercase().as_str() {
        "" | "auto" | CPU => Ok(()),
        _ => Err(format!("names `{name}`, which is not available: this build runs on `{CPU}`")),
    }
}

pub(crate) fn warn_of_unused_features() {
    let unused = cpu_features::unused();
    if !unused.is_empty() {
        tracing::warn!(
            "this CPU has {}, which this binary was built without, so it is slower than it could be; \
             rebuild with RUSTFLAGS=\"-C target-cpu=native\"",
            unused.join(", ")
        );
    }
}

/// The machine's memory in bytes, or the cgroup's limit if that is lower.
pub(crate) fn total_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let limit = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    system.total_memory().min(limit)
}
