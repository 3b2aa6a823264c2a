//! A user's choice of device, and the lanes that it allows on a given machine.

use std::str::FromStr;

use super::{Accelerator, Class, Lane, Module, Runtime};

/// `[runtime:]unit`, or a runtime alone.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Compute {
    pub runtime: Option<Runtime>,
    pub mode: Mode,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Auto,
    /// Split over whichever two lanes are predicted to be fastest.
    Split,
    On(Place),
    /// Prefill on the first, decode on the second.
    Pair(Place, Place),
}

/// One lane, as a user names it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Place {
    /// The first device of the class.
    Class(Class),
    /// All of the NPU's sessions, with the CPU for the operations that they lack, as GenieX's manual
    /// describes it. Without an NPU, every GPU.
    Hybrid,
    Devices(Vec<String>),
}

/// Why a choice cannot be served.
#[derive(Debug, PartialEq)]
pub(crate) enum Unmet {
    Absent(Place),
    /// The two halves of a split would compute on this same hardware.
    Overlap(String),
}

/// The lane that prefills and the lane that decodes. They are the same unless the job is split.
pub(crate) type LanePair = [Lane; 2];

impl FromStr for Compute {
    /// The rest of a sentence that begins with the name of the setting.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (head, tail) = text.split_once(':').unwrap_or((text, ""));
        let runtimes = [Runtime::LlamaCpp, Runtime::Qairt];
        let runtime = runtimes.into_iter().find(|runtime| runtime.name().eq_ignore_ascii_case(head.trim()));
        let unit = if runtime.is_some() { tail } else { text };
        let mode = match (unit.trim().to_lowercase().as_str(), unit.split_once('+')) {
            ("" | "auto", _) => Some(Mode::Auto),
            ("split", _) => Some(Mode::Split),
            (_, Some((first, second))) => {
                Place::parse(first).zip(Place::parse(second)).map(|(first, second)| Mode::Pair(first, second))
            }
            (_, None) => Place::parse(unit).map(Mode::On),
        };
        mode.map(|mode| Self { runtime, mode }).ok_or_else(|| {
            format!(
                "is `{text}`; it takes auto, cpu, gpu, npu, hybrid, split, a pair such as gpu+cpu, or devices \
                 that `snapserve devices` lists, such as HTP0,HTP1"
            )
        })
    }
}

impl Compute {
    /// Reads a value that must be one device or class. An error reads on from the name of the setting.
    pub(crate) fn for_encoder(text: &str) -> Result<Self, String> {
        let is_single = |compute: &Self| match &compute.mode {
            Mode::On(Place::Class(_)) => true,
            Mode::On(Place::Devices(names)) => names.len() == 1,
            _ => false,
        };
        text.parse()
            .ok()
            .filter(is_single)
            .ok_or_else(|| format!("is `{text}`; it takes cpu, gpu, npu or one device"))
    }

    /// The modules that it may come to use, as far as can be told without starting a driver.
    pub(crate) fn modules(&self) -> Vec<Module> {
        let may_use = |module: Module| match &self.mode {
            Mode::Auto | Mode::Split => true,
            Mode::On(place) => place.may_use(module),
            Mode::Pair(first, second) => first.may_use(module) || second.may_use(module),
        };
        Module::ALL.into_iter().filter(|&module| may_use(module)).collect()
    }

    /// The ways in which a GGUF model may run, the CPU first if it is one. `layers` limits what
    /// accelerators get. `available` is in the order of [`Module::ALL`].
    pub(crate) fn pairs(
        &self,
        available: &[Accelerator],
        layers: Option<u32>,
    ) -> Result<Vec<LanePair>, Unmet> {
        let lane = |place: &Place| place.lane(available, layers);
        let lanes = candidates(available, layers);
        match &self.mode {
            Mode::Auto => {
                let wholes = lanes.iter().map(|lane| [lane.clone(), lane.clone()]);
                // Prefill is bound by compute and decode by memory. So the split that can pay is the one
                // in which an accelerator prefills and the CPU decodes.
                let accelerated = lanes.iter().rev().filter(|lane| !lane.is_cpu());
                Ok(wholes.chain(accelerated.map(|lane| [lane.clone(), Lane::default()])).collect())
            }
            Mode::Split if layers == Some(0) => Err(Unmet::Overlap(Class::Cpu.name().into())),
            Mode::Split if available.is_empty() => Err(Unmet::Absent(Place::Hybrid)),
            Mode::Split => {
                let from =
                    |first: &Lane| Vec::from_iter(lanes.iter().map(|second| [first.clone(), second.clone()]));
                Ok(lanes.iter().rev().flat_map(from).filter(|pair| shared_unit(pair).is_none()).collect())
            }
            Mode::On(place) => lane(place).map(|lane| vec![[lane.clone(), lane]]),
            Mode::Pair(first, second) => {
                let pair = [lane(first)?, lane(second)?];
                match shared_unit(&pair) {
                    Some(unit) => Err(Unmet::Overlap(unit)),
                    None => Ok(vec![pair]),
                }
            }
        }
    }
}

/// Hardware on which both lanes compute. The layers that an accelerator leaves to the CPU do not count.
fn shared_unit([first, second]: &LanePair) -> Option<String> {
    let units = |lane: &Lane| Lane { layers: None, ..lane.clone() }.units();
    units(first).into_iter().find(|unit| units(second).contains(unit))
}

impl Place {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if let Some(class) = [Class::Cpu, Class::Gpu, Class::Npu]
            .into_iter()
            .find(|class| class.name().eq_ignore_ascii_case(text))
        {
            return Some(Self::Class(class));
        }
        if text.eq_ignore_ascii_case("hybrid") {
            return Some(Self::Hybrid);
        }
        let names: Vec<String> =
            text.split(',').map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect();
        let are_devices = !names.is_empty() && names.iter().all(|name| Module::of_device(name).is_some());
        are_devices.then_some(Self::Devices(names))
    }

    pub(crate) fn may_use(&self, module: Module) -> bool {
        match self {
            Self::Class(class) => module.class() == *class,
            Self::Hybrid => true,
            Self::Devices(names) => names.iter().any(|name| Module::of_device(name) == Some(module)),
        }
    }

    fn lane(&self, available: &[Accelerator], layers: Option<u32>) -> Result<Lane, Unmet> {
        if layers == Some(0) || *self == Self::Class(Class::Cpu) {
            return Ok(Lane::default());
        }
        let mut accelerators = Vec::new();
        match self {
            Self::Class(class) => {
                accelerators.extend(available.iter().find(|device| device.class() == *class).cloned())
            }
            Self::Hybrid => {
                let has_npu = available.iter().any(|device| device.class() == Class::Npu);
                let class = if has_npu { Class::Npu } else { Class::Gpu };
                let distinct = available.iter().filter(|device| device.alias_of.is_none());
                accelerators.extend(distinct.filter(|device| device.class() == class).cloned())
            }
            Self::Devices(names) => {
                for name in names {
                    let found = available.iter().find(|device| device.name.eq_ignore_ascii_case(name));
                    let found = found.ok_or_else(|| Unmet::Absent(Self::Devices(vec![name.clone()])))?;
                    if !accelerators.contains(found) {
                        accelerators.push(found.clone());
                    }
                }
            }
        }
        if accelerators.is_empty() {
            Err(Unmet::Absent(self.clone()))
        } else {
            Ok(Lane { accelerators, layers })
        }
    }
}

/// The shortest choice of `compute` that means this lane.
pub(crate) fn label(lane: &Lane, available: &[Accelerator]) -> String {
    let means_it = |place: Place| place.lane(available, lane.layers).is_ok_and(|meant| meant == *lane);
    match [Class::Cpu, Class::Gpu, Class::Npu].into_iter().find(|&class| means_it(Place::Class(class))) {
        Some(class) => class.name().into(),
        None if means_it(Place::Hybrid) => "hybrid".into(),
        None => lane.names().join(","),
    }
}

/// What `auto` and `split` choose among: the CPU, each accelerator alone, and `hybrid`.
fn candidates(available: &[Accelerator], layers: Option<u32>) -> Vec<Lane> {
    let distinct = available.iter().filter(|device| device.class() != Class::Npu || device.index == 0);
    let alone = distinct.map(|device| Place::Devices(vec![device.name.clone()]));
    let mut lanes = vec![Lane::default()];
    for lane in alone.chain([Place::Hybrid]).flat_map(|place| place.lane(available, layers)) {
        if !lanes.contains(&lane) {
            lanes.push(lane);
        }
    }
    lanes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::shared::device::Backend;

    /// Its one GPU is reached through two modules.
    const LAPTOP: &[&str] = &["GPUOpenCL", "Vulkan0", "HTP0", "HTP1"];

    fn pairs(choice: &str, machine: &[&str], layers: Option<u32>) -> Result<Vec<String>, Unmet> {
        let device = |name: &&str| Accelerator {
            name: (*name).into(),
            description: String::new(),
            backend: Backend { module: Module::of_device(name).unwrap(), server: None },
            index: name.ends_with('1').into(),
            pci_id: None,
            alias_of: (*name == "Vulkan0").then(|| machine[0].into()),
        };
        let available: Vec<_> = machine.iter().map(device).collect();
        let name = |pair: LanePair| match pair.map(|lane| label(&lane, &available)) {
            [first, second] if first == second => first,
            both => both.join("+"),
        };
        Ok(choice.parse::<Compute>().unwrap().pairs(&available, layers)?.into_iter().map(name).collect())
    }

    #[test]
    fn a_named_choice_means_one_lane_however_it_is_written() {
        for (choice, meant) in [
            ("CPU", "cpu"),
            (" Gpu ", "gpu"),
            ("llama_cpp:HTP0", "npu"),
            ("vulkan0", "Vulkan0"),
            ("htp0, HTP1,HTP0,", "hybrid"),
            ("GPUOpenCL,HTP0", "GPUOpenCL,HTP0"),
            ("LLAMA_CPP:npu + cpu", "npu+cpu"),
        ] {
            assert_eq!(pairs(choice, LAPTOP, None), Ok(vec![meant.into()]), "{choice}");
        }
    }

    #[test]
    fn hybrid_leaves_the_gpu_alone_where_there_is_an_npu() {
        assert_eq!(pairs("hybrid", &["GPUOpenCL", "HTP0"], None).unwrap(), ["npu"]);
        assert_eq!(pairs("hybrid", &["GPUOpenCL", "Vulkan0"], None).unwrap(), ["gpu"]);
        assert_eq!(pairs("hybrid+gpu", LAPTOP, None).unwrap(), ["hybrid+gpu"]);
    }

    #[test]
    fn split_has_every_pair_that_shares_no_hardware() {
        let splits = ["npu+cpu", "npu+gpu", "gpu+cpu", "gpu+npu", "cpu+gpu", "cpu+npu"];
        assert_eq!(pairs("split", &["GPUOpenCL", "HTP0"], Some(9)).unwrap(), splits);
    }

    #[test]
    fn auto_has_every_lane_and_splits_only_from_an_accelerator_to_the_cpu() {
        assert_eq!(
            pairs("", &["GPUOpenCL", "HTP0", "HTP1"], None).unwrap(),
            ["cpu", "gpu", "npu", "hybrid", "hybrid+cpu", "npu+cpu", "gpu+cpu"]
        );
        assert_eq!(pairs("llama_cpp", &[], None).unwrap(), ["cpu"]);
    }

    #[test]
    fn one_gpu_under_two_names_is_one_piece_of_hardware_and_another_gpu_is_another() {
        let desktop = ["CUDA0", "Vulkan0", "Vulkan1"];
        assert_eq!(pairs("CUDA0+Vulkan0", &desktop, None), Err(Unmet::Overlap("CUDA0".into())));
        assert_eq!(pairs("CUDA0,Vulkan1", &desktop, None).unwrap(), ["hybrid"]);
        let splits = pairs("split", &desktop, None).unwrap();
        assert!(splits.contains(&"gpu+Vulkan1".into()) && !splits.contains(&"gpu+Vulkan0".into()));
    }

    #[test]
    fn no_layers_means_the_cpu() {
        for choice in ["auto", "gpu", "hybrid", "CUDA0"] {
            assert_eq!(pairs(choice, LAPTOP, Some(0)).unwrap(), ["cpu"]);
        }
    }

    #[test]
    fn what_is_absent_is_not_replaced() {
        assert_eq!(pairs("npu", &["CUDA0"], None), Err(Unmet::Absent(Place::Class(Class::Npu))));
        assert_eq!(pairs("HTP0,HTP2", LAPTOP, None), Err(Unmet::Absent(Place::Devices(vec!["HTP2".into()]))));
        assert_eq!(pairs("split", &[], None), Err(Unmet::Absent(Place::Hybrid)));
        assert_eq!(pairs("HTP0+HTP1", LAPTOP, None), Err(Unmet::Overlap("npu".into())));
    }

    #[test]
    fn what_names_no_device_is_refused() {
        for choice in ["tpu", "gpu+", "cpu,gpu", ",", "onnx:cpu", "split+cpu", "gpu+npu+cpu", "0"] {
            assert!(choice.parse::<Compute>().unwrap_err().contains(choice));
        }
    }

    proptest! {
        #[test]
        fn any_choice_is_refused_by_quoting_it_or_reads_the_same_within_spaces(
            text in r"(llama_cpp|qairt|cpu|GPU|npu|hybrid|split|auto|HTP[0-9]|RPC0|[:+, é]|\PC){0,5}",
        ) {
            match text.parse::<Compute>() {
                Ok(compute) => prop_assert_eq!(format!(" {text} ").parse(), Ok(compute)),
                Err(cause) => prop_assert!(cause.contains(&text)),
            }
        }
    }
}
