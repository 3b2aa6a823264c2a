//! ggml's accelerator backends, each a module of the dynamic build.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::shared::os;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Cpu,
    Gpu,
    Npu,
}

impl Class {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Gpu => "gpu",
            Self::Npu => "npu",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Module {
    OpenCl,
    Cuda,
    Vulkan,
    Rpc,
    Hexagon,
}

impl Module {
    /// `gpu` means the first of these that has a device.
    pub(crate) const ALL: [Self; 5] = [Self::OpenCl, Self::Cuda, Self::Vulkan, Self::Rpc, Self::Hexagon];

    /// As its file and the build scripts name it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OpenCl => "opencl",
            Self::Cuda => "cuda",
            Self::Vulkan => "vulkan",
            Self::Rpc => "rpc",
            Self::Hexagon => "hexagon",
        }
    }

    /// The name of its first device. Those of the others differ in their numbers.
    pub(crate) fn first_device(self) -> &'static str {
        match self {
            Self::OpenCl => "GPUOpenCL",
            Self::Cuda => "CUDA0",
            Self::Vulkan => "Vulkan0",
            Self::Rpc => "RPC0",
            Self::Hexagon => "HTP0",
        }
    }

    /// The module whose devices have names like this one, in any letter case.
    pub(crate) fn of_device(name: &str) -> Option<Self> {
        let stem =
            |name: &str| name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':').to_lowercase();
        Self::ALL.into_iter().find(|module| stem(module.first_device()) == stem(name))
    }

    /// ggml calls Hexagon a GPU.
    pub(crate) fn class(self) -> Class {
        if self == Self::Hexagon { Class::Npu } else { Class::Gpu }
    }

    /// Whether it multiplies weights of this quantisation itself, rather than leave them to the CPU.
    pub(crate) fn runs(self, quant: &str) -> bool {
        const BOTH: &[&str] =
            &["Q4_0", "Q4_1", "Q8_0", "IQ4_NL", "MXFP4", "Q4_K", "Q5_K", "Q6_K", "F16", "F32", "FP"];
        let own: &[&str] = match self {
            Self::OpenCl => &["Q1_0", "Q5_0", "Q5_1", "BF16"],
            Self::Hexagon => &["Q2_K", "Q3_K"],
            Self::Cuda | Self::Vulkan | Self::Rpc => return true,
        };
        BOTH.iter().chain(own).any(|kind| quant.trim_start_matches("UD-").starts_with(kind))
    }

    /// Its file, for a program in this folder.
    pub(crate) fn path(self, program_dir: &Path) -> PathBuf {
        os::modules_dir(program_dir).join(os::library_name(&format!("ggml-{}", self.name())))
    }
}
