//! Keeps the Hexagon sessions of a llama.cpp engine in the power mode that was last asked for.

use crate::{
    shared::{
        device::{Accelerator, Module, PowerMode},
        ipc::EngineSpec,
    },
    worker::llama,
};

/// ggml starts every session in this mode.
const DEFAULT: PowerMode = PowerMode::Burst;

pub(super) struct NpuPower {
    sessions: Vec<Accelerator>,
    mode: PowerMode,
}

impl NpuPower {
    /// Gives the engine's sessions the mode that its model's settings have.
    pub(super) fn new(spec: &EngineSpec) -> Self {
        let accelerators = spec.lanes().into_iter().flat_map(|lane| &lane.accelerators);
        let sessions = accelerators.filter(|accelerator| accelerator.backend.module == Module::Hexagon);
        let mut power = Self { sessions: sessions.cloned().collect(), mode: DEFAULT };
        power.set(spec.settings.power_mode);
        power
    }

    pub(super) fn set(&mut self, mode: Option<PowerMode>) {
        let mode = mode.unwrap_or(DEFAULT);
        if std::mem::replace(&mut self.mode, mode) == mode {
            return;
        }
        for session in &self.sessions {
            if let Err(error) = llama::set_power_mode(session, mode) {
                tracing::warn!("{} cannot be put in the power mode {}: {error}", session.name, mode.name());
            }
        }
    }
}
