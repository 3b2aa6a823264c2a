//! The machine that models run on, and users' choices among its devices.

mod chipset;
mod choice;
mod compute;
mod cpu;
mod sensors;

pub(crate) use chipset::Chipset;
pub(crate) use choice::{Choice, Choices, Drafting};
pub(crate) use compute::{Compute, Mode, Pair, Place, Unmet, label};
pub(crate) use cpu::Cpu;
pub(crate) use sensors::{Heat, Meter, Sensors};
use sysinfo::{MemoryRefreshKind, System};

use crate::{config::Config, llama::cpu_features, protocol::Target};

/// The configured chipset, or else this machine's.
pub(crate) fn chipset(config: &Config) -> Option<String> {
    config.chipset.clone().or_else(|| Chipset::detect().map(|chipset| chipset.name.into()))
}

/// What a model should suit, to run as chosen on this machine.
pub(crate) fn target(chipset: Option<String>, choice: &Choice) -> Target {
    let mut modules = choice.compute.clone().unwrap_or_default().modules();
    modules.retain(|module| module.is_installed() && choice.ngl != Some(0));
    Target { chipset, modules }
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
