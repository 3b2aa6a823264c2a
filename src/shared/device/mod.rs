//! The machine that models run on, and users' choices among its devices.

mod chipset;
mod compute;
mod costs;
mod cpu;
mod lane;
mod memory;
mod module;
mod power;
mod qairt;
pub(crate) mod remedy;
mod runtime;
mod sensors;
mod setup;
mod target;

pub(crate) use chipset::{Chipset, Npu};
pub(crate) use compute::{Compute, LanePair, Mode, Place, Unmet, label};
pub(crate) use costs::Costs;
pub(crate) use cpu::Cpu;
pub(crate) use lane::{Accelerator, Backend, Lane};
pub(crate) use memory::total_memory;
pub(crate) use module::{Class, Module};
pub(crate) use power::PowerMode;
pub(crate) use qairt::{Qairt, QairtVersion};
pub(crate) use runtime::Runtime;
pub(crate) use sensors::{Heat, Meter, Sensors};
pub(crate) use setup::{CacheType, KernelChoice, Setup, Tuning};
pub(crate) use target::Target;
