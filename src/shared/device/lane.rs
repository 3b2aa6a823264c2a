//! The devices that one llama.cpp engine computes on, and the settings that suit them.

use serde::{Deserialize, Serialize};

use super::{Class, Module};

/// A module, and for ggml-rpc the server that it is to reach.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Backend {
    pub module: Module,
    pub server: Option<String>,
}

/// A ggml device that is not the CPU.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Accelerator {
    pub name: String,
    pub description: String,
    pub backend: Backend,
    /// Its place among its backend's devices.
    pub index: usize,
    /// Its address on the PCI bus, which only CUDA and Vulkan give.
    pub pci_id: Option<String>,
    /// The name of an earlier module's device that is the same GPU. Discovery fills it in.
    pub alias_of: Option<String>,
}

impl Accelerator {
    pub(crate) fn class(&self) -> Class {
        self.backend.module.class()
    }

    /// The name of the hardware behind it. Every Hexagon session, and QAIRT too, is the one NPU.
    fn unit(&self) -> &str {
        match self.class() {
            Class::Npu => Class::Npu.name(),
            _ => self.alias_of.as_ref().unwrap_or(&self.name),
        }
    }
}

/// The devices of one engine. The default is the CPU alone.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Lane {
    /// The layers are divided among them, in this order.
    pub accelerators: Vec<Accelerator>,
    /// How many layers they get, if the CPU keeps some.
    pub layers: Option<u32>,
}

impl Lane {
    /// The most tokens in a step. A step is one of llama.cpp's micro-batches, so a cancellation
    /// waits for no more than that. On a CPU, llama.cpp's default of 512 is no faster.
    /// The sizes for accelerators are those that GenieX uses.
    pub(crate) fn batch(&self) -> usize {
        match self.accelerators[..] {
            [] => 256,
            _ if self.has(Module::Hexagon) => 1024,
            _ => 512,
        }
    }

    /// Flash attention is off on Adreno, as it is under GenieX.
    pub(crate) fn flash_attention(&self) -> bool {
        !self.has(Module::OpenCl) || self.has(Module::Hexagon)
    }

    /// llama.cpp's `n_gpu_layers`, where -1 is all.
    pub(crate) fn ngl(&self) -> i32 {
        if self.is_cpu() { 0 } else { self.layers.map_or(-1, |layers| layers as i32) }
    }

    pub(crate) fn is_cpu(&self) -> bool {
        self.accelerators.is_empty()
    }

    /// Whether the CPU computes any of the layers.
    fn uses_cpu(&self) -> bool {
        self.is_cpu() || self.layers.is_some()
    }

    pub(crate) fn has(&self, module: Module) -> bool {
        self.accelerators.iter().any(|accelerator| accelerator.backend.module == module)
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.accelerators.iter().map(|accelerator| accelerator.name.clone()).collect()
    }

    /// The names of the hardware that it keeps busy, sorted. Lanes with a unit in common share its lock.
    pub(crate) fn units(&self) -> Vec<String> {
        let cpu = self.uses_cpu().then_some(Class::Cpu.name());
        let mut units: Vec<String> =
            self.accelerators.iter().map(Accelerator::unit).chain(cpu).map(String::from).collect();
        units.sort();
        units.dedup();
        units
    }

    /// The kinds of this machine's processors that it keeps busy. A ggml-rpc server is another machine's.
    pub(crate) fn local_classes(&self) -> impl Iterator<Item = Class> {
        let cpu = self.uses_cpu().then_some(Class::Cpu);
        let local = self.accelerators.iter().filter(|accelerator| accelerator.backend.server.is_none());
        local.map(Accelerator::class).chain(cpu)
    }

    /// Its ggml-rpc servers. Each answers one client at a time, so an engine has them to itself.
    pub(crate) fn servers(&self) -> Vec<String> {
        self.accelerators.iter().filter_map(|accelerator| accelerator.backend.server.clone()).collect()
    }
}
