//! The machine that models run on, and users' choices among its devices.

mod chipset;
mod choice;
mod compute;
mod cpu;
mod memory;
mod sensors;

pub(crate) use chipset::Chipset;
pub(crate) use choice::{Choice, Choices, Drafting};
pub(crate) use compute::{Compute, Mode, Pair, Place, Unmet, label};
pub(crate) use cpu::Cpu;
pub(crate) use memory::total_memory;
pub(crate) use sensors::{Heat, Meter, Sensors};

use crate::{config::Config, llama::cpu_features, protocol::Target};

/// The configured chipset, or else this machine's.
pub(crate) fn chipset(config: &Config) -> Option<String> {
    config.chipset.clone().or_else(|| Chipset::detect().map(|chipset| chipset.name.into()))
}

/// The bytes that all engines together may take.
pub(crate) fn memory_budget(config: &Config) -> u64 {
    config.memory_budget.unwrap_or_else(|| total_memory() / 4 * 3)
}

impl Target {
    /// What a model should suit, to run on this machine's CPU or NPU.
    pub(crate) fn of_machine(config: &Config) -> Self {
        Self { chipset: chipset(config), memory: memory_budget(config), ..Self::default() }
    }

    /// The same, for a model that is to run as chosen.
    pub(crate) fn with(&self, choice: &Choice) -> Self {
        let mut modules = choice.compute.clone().unwrap_or_default().modules();
        modules.retain(|module| module.is_installed() && choice.ngl != Some(0));
        Self { modules, ..self.clone() }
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
