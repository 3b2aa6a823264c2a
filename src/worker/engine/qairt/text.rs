//! A bundle that takes only text, as one of Genie's dialogs.

use super::{
    config::spell,
    generator::{Generator, Input},
};
use crate::{
    shared::{device::PowerMode, job::Token},
    worker::genie::{Dialog, GenieError},
};

pub(super) struct TextGenerator {
    dialog: Dialog,
    loaded: Vec<Token>,
    /// What Genie counts in an empty context, which is the prefix of a self-speculative bundle.
    empty_occupancy: usize,
    power_mode: Option<PowerMode>,
    /// The mode that the bundle's files choose.
    own_mode: PowerMode,
}

impl TextGenerator {
    pub(super) fn new(dialog: Dialog, own_mode: PowerMode) -> Self {
        let empty_occupancy = dialog.occupancy().unwrap_or(0);
        Self { dialog, loaded: Vec::new(), empty_occupancy, power_mode: None, own_mode }
    }
}

impl Generator for TextGenerator {
    fn load(&mut self, inputs: Vec<Input>) -> Result<(), GenieError> {
        for input in inputs {
            let Input::Tokens(tokens) = input else {
                unreachable!("a decoder with no encoder is given no image")
            };
            self.loaded.extend(tokens);
        }
        Ok(())
    }

    fn execute(&mut self) -> Result<(), GenieError> {
        self.dialog.query(&spell(&std::mem::take(&mut self.loaded)))
    }

    fn length(&self) -> Option<usize> {
        self.dialog.occupancy().ok()?.checked_sub(self.empty_occupancy)
    }

    fn reset(&mut self) -> Result<(), GenieError> {
        self.dialog.reset()?;
        self.power_mode.map_or(Ok(()), |mode| self.dialog.set_policy(policy(mode)))
    }

    fn dialog(&mut self) -> Option<&mut Dialog> {
        Some(&mut self.dialog)
    }

    fn set_power_mode(&mut self, mode: Option<PowerMode>) -> Result<(), GenieError> {
        if mode != self.power_mode {
            self.dialog.set_policy(policy(mode.unwrap_or(self.own_mode)))?;
            self.power_mode = mode;
        }
        Ok(())
    }
}

/// Genie's number for a mode.
fn policy(mode: PowerMode) -> i32 {
    match mode {
        PowerMode::Burst => 10,
        PowerMode::SustainedHighPerformance => 20,
        PowerMode::HighPerformance => 30,
        PowerMode::Balanced => 40,
        PowerMode::LowBalanced => 50,
        PowerMode::HighPowerSaver => 60,
        PowerMode::PowerSaver => 70,
        PowerMode::LowPowerSaver => 80,
    }
}
