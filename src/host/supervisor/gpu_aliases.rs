//! Finds the GPUs that two of ggml's modules both reach, so that each counts as one piece of hardware.
//!
//! CUDA and Vulkan give a GPU's PCI address. OpenCL gives only the driver's name for it, and a GPU that
//! is part of a Snapdragon is on no PCI bus.

use crate::shared::device::{Accelerator, Class};

/// Sets `alias_of` for each device that an earlier module reaches too. The devices are grouped by module.
pub(super) fn mark(devices: &mut [Accelerator]) {
    for index in 0..devices.len() {
        let (device, earlier) = (&devices[index], &devices[..index]);
        // Two devices of one module are two GPUs, so they cannot both be the same one of another.
        let is_taken = |original: &Accelerator| {
            let mut siblings = earlier.iter().filter(|other| other.backend == device.backend);
            siblings.any(|sibling| sibling.alias_of.as_ref() == Some(&original.name))
        };
        let mut originals = earlier.iter().filter(|other| other.alias_of.is_none() && !is_taken(other));
        let original = originals.find(|original| are_one_gpu(original, device, devices));
        devices[index].alias_of = original.map(|original| original.name.clone());
    }
}

fn are_one_gpu(one: &Accelerator, other: &Accelerator, all: &[Accelerator]) -> bool {
    let is_local_gpu = |device: &Accelerator| device.class() == Class::Gpu && device.backend.server.is_none();
    if one.backend == other.backend || !is_local_gpu(one) || !is_local_gpu(other) {
        return false;
    }
    if let (Some(one), Some(other)) = (pci_address(one), pci_address(other)) {
        return one == other;
    }
    // Two drivers may name one GPU quite differently, so a vendor's only GPU is known by its vendor.
    let sole_vendor = |device: &Accelerator| {
        let alike =
            all.iter().filter(|peer| peer.backend == device.backend && vendor(peer) == vendor(device));
        vendor(device).filter(|_| alike.count() == 1)
    };
    model_name(one) == model_name(other)
        || sole_vendor(one).is_some_and(|name| sole_vendor(other) == Some(name))
}

/// CUDA adds a suffix such as `-v1` where it presents one GPU as several.
fn pci_address(device: &Accelerator) -> Option<&str> {
    device.pci_id.as_ref()?.split('-').next()
}

/// Only the two vendors that ggml's OpenCL module accepts are told apart.
fn vendor(device: &Accelerator) -> Option<&'static str> {
    let description = device.description.to_lowercase();
    let vendors = [("adreno", "Qualcomm"), ("qualcomm", "Qualcomm"), ("intel", "Intel")];
    vendors.into_iter().find(|(word, _)| description.contains(word)).map(|(_, vendor)| vendor)
}

/// The words of its description, without what drivers add in brackets, such as `(TM)` or `(DG2)`.
fn model_name(device: &Accelerator) -> Vec<String> {
    let outside_brackets = device.description.split(['(', ')']).step_by(2);
    outside_brackets.flat_map(str::split_whitespace).map(str::to_lowercase).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::device::{Backend, Module};

    /// Takes each device's name, description and PCI address. Gives the hardware that each counts as.
    fn hardware(machine: &[(&str, &str, Option<&str>)]) -> Vec<String> {
        let mut devices = Vec::from_iter(machine.iter().map(|&(name, description, pci_id)| {
            let module = Module::of_device(name).unwrap();
            Accelerator {
                name: name.into(),
                description: description.into(),
                backend: Backend { module, server: (module == Module::Rpc).then(|| name.into()) },
                index: 0,
                pci_id: pci_id.map(String::from),
                alias_of: None,
            }
        }));
        mark(&mut devices);
        devices.into_iter().map(|device| device.alias_of.unwrap_or(device.name)).collect()
    }

    #[test]
    fn an_adreno_is_one_gpu_whatever_its_drivers_call_it() {
        let opencl = ("GPUOpenCL", "QUALCOMM Adreno(TM)", None);
        let machine =
            [opencl, ("Vulkan0", "Turnip Adreno (TM) 750", None), ("HTP0", "Qualcomm Hexagon", None)];
        assert_eq!(hardware(&machine), ["GPUOpenCL", "GPUOpenCL", "HTP0"]);
    }

    #[test]
    fn two_gpus_of_one_model_are_told_apart_by_address_or_else_by_order() {
        let with = |ids: [Option<&str>; 4]| {
            let names = ["CUDA0", "CUDA1", "Vulkan0", "Vulkan1"];
            hardware(&Vec::from_iter(names.into_iter().zip(ids).map(|(name, id)| (name, "NVIDIA H200", id))))
        };
        let [first, second, third] = ["0000:01:00.0", "0000:02:00.0", "0000:03:00.0"].map(Some);
        assert_eq!(with([first, second, second, third]), ["CUDA0", "CUDA1", "CUDA1", "Vulkan1"]);
        assert_eq!(with([first, second, None, None]), ["CUDA0", "CUDA1", "CUDA0", "CUDA1"]);
    }

    #[test]
    fn two_gpus_of_one_vendor_are_told_apart_by_name() {
        let machine = [
            ("GPUOpenCL", "Intel(R) Arc(TM) A770 Graphics", None),
            ("Vulkan0", "Intel(R) UHD Graphics 770 (ADL-S GT1)", Some("0000:00:02.0")),
            ("Vulkan1", "Intel(R) Arc(tm) A770 Graphics (DG2)", Some("0000:03:00.0")),
        ];
        assert_eq!(hardware(&machine), ["GPUOpenCL", "Vulkan0", "GPUOpenCL"]);
    }

    #[test]
    fn a_gpu_behind_a_server_is_never_a_local_one() {
        let machine = ["CUDA0", "RPC0", "RPC1"].map(|name| (name, "NVIDIA H200", None));
        assert_eq!(hardware(&machine), ["CUDA0", "RPC0", "RPC1"]);
    }
}
