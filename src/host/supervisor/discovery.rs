//! Finds out which devices can serve. A driver may crash or hang, so a child asks each.
//!
//! Each driver is asked once, and only when it is needed: a server that keeps to the CPU loads no driver.

use std::time::Duration;

use futures_util::future::join_all;
use serde::Serialize;
use tokio::sync::OnceCell;
use utoipa::ToSchema;

use super::{child::Answer, gpu_aliases, launcher::Launcher};
use crate::{
    host::patience::within,
    shared::{
        config::Config,
        device::{Accelerator, Backend, Chipset, Class, Cpu, Module, Runtime, remedy},
        ipc::{Assignment, Unavailable},
        os,
    },
};

const TIME_LIMIT: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Devices {
    #[schema(example = "list")]
    object: &'static str,
    /// Configured or detected; null on a machine that is no known Snapdragon.
    pub chipset: Option<String>,
    /// The version of its NPU, such as 73.
    pub hexagon: Option<u32>,
    pub data: Vec<Device>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Device {
    /// `runtime:unit`, as `compute` takes it.
    #[schema(example = "llama_cpp:HTP0")]
    pub id: String,
    /// `cpu`, `gpu` or `npu`.
    pub class: &'static str,
    pub description: String,
    pub available: bool,
    /// The version of llama.cpp for the CPU, and of Genie for its NPU.
    pub version: Option<String>,
    /// Why it is not available.
    pub reason: Option<String>,
    pub remedy: Option<String>,
}

impl Device {
    fn new(runtime: Runtime, unit: &str, class: Class, description: &str) -> Self {
        Self {
            id: format!("{}:{unit}", runtime.name()),
            class: class.name(),
            description: description.into(),
            available: true,
            version: None,
            reason: None,
            remedy: None,
        }
    }

    fn lacking(self, why: Unavailable) -> Self {
        Self { available: false, reason: Some(why.reason), remedy: Some(why.remedy), ..self }
    }

    /// The reason and the remedy in one, if it is not available.
    pub(crate) fn complaint(&self) -> Option<String> {
        Some(format!("{}. {}", self.reason.as_ref()?.trim_end_matches('.'), self.remedy.as_ref()?))
    }
}

/// What ggml's modules have to offer.
#[derive(Default)]
pub(crate) struct Accelerators {
    pub available: Vec<Accelerator>,
    /// The available devices, and one unavailable device for each backend that has none.
    pub listed: Vec<(Module, Device)>,
}

pub(crate) struct Discovery {
    launcher: Launcher,
    chipset: Option<String>,
    backends: Vec<Backend>,
    genie: OnceCell<Device>,
    accelerators: OnceCell<Accelerators>,
}

impl Discovery {
    pub(crate) fn new(config: &Config, launcher: Launcher) -> Self {
        let of_module = |module| {
            let servers = if module == Module::Rpc {
                config.rpc.iter().cloned().map(Some).collect()
            } else {
                vec![None]
            };
            servers.into_iter().map(move |server| Backend { module, server })
        };
        let backends = Module::ALL.into_iter().flat_map(of_module).collect();
        Self {
            launcher,
            chipset: config.chipset(),
            backends,
            genie: OnceCell::new(),
            accelerators: OnceCell::new(),
        }
    }

    pub(crate) fn is_installed(&self, module: Module) -> bool {
        self.launcher.installation().modules.contains(&module)
    }

    /// Whether the user has reason to count on this module's devices.
    pub(crate) fn is_expected(&self, module: Module) -> bool {
        match module {
            // A server is listed only if the user named it.
            Module::Rpc => true,
            // Every release has it, and an ordinary PC has no Adreno.
            Module::OpenCl if cfg!(target_arch = "x86_64") && self.chipset.is_none() => false,
            _ => self.is_installed(module),
        }
    }

    /// Whether there may be more than one place for a GGUF model. This starts no driver.
    pub(crate) fn has_modules(&self) -> bool {
        self.backends.iter().any(|backend| self.is_installed(backend.module))
    }

    pub(crate) async fn all(&self, cpu: &Cpu) -> Devices {
        let (genie, accelerators) = tokio::join!(self.genie(), self.accelerators());
        let description = format!("{}, {} threads", os::cpu_name(), cpu.threads);
        let version = Some(format!("llama.cpp {}", self.launcher.installation().llama_cpp_version));
        let on_cpu =
            Device { version, ..Device::new(Runtime::LlamaCpp, Class::Cpu.name(), Class::Cpu, &description) };
        let mut data = vec![on_cpu, genie.clone()];
        data.extend(accelerators.listed.iter().map(|(_, device)| device.clone()));
        Devices { object: "list", chipset: self.chipset.clone(), hexagon: self.hexagon(), data }
    }

    pub(crate) async fn genie(&self) -> &Device {
        let discover = async || {
            let npu = if os::NPU_IS_EMULATED {
                "Qualcomm's emulator of the Hexagon NPU"
            } else {
                "the Hexagon NPU"
            };
            let device = Device::new(Runtime::Qairt, Class::Npu.name(), Class::Npu, npu);
            let remedy = "Check that SNAPSERVE_QAIRT_LIB names a QAIRT build for this system";
            match self.probe(Assignment::ProbeGenie { hexagon: self.hexagon() }, "libGenie", remedy).await {
                Ok(version) => Device { version: Some(version), ..device },
                Err(why) => device.lacking(why),
            }
        };
        self.genie.get_or_init(discover).await
    }

    pub(crate) async fn accelerators(&self) -> &Accelerators {
        let discover = async || {
            let answers = join_all(self.backends.iter().map(|backend| self.probe_backend(backend))).await;
            let mut all = Accelerators::default();
            for (backend, answer) in self.backends.iter().zip(answers) {
                all.add(backend, answer);
            }
            gpu_aliases::mark(&mut all.available);
            all
        };
        self.accelerators.get_or_init(discover).await
    }

    fn hexagon(&self) -> Option<u32> {
        self.chipset.as_deref().and_then(Chipset::named).map(|chipset| chipset.npu.hexagon)
    }

    async fn probe_backend(&self, backend: &Backend) -> Result<Vec<Accelerator>, Unavailable> {
        let module = backend.module;
        if !self.is_installed(module) {
            let installation = self.launcher.installation();
            let reason = if installation.is_dynamic {
                format!("there is no {}", module.path(&installation.dir).display())
            } else {
                "this is the static build, which loads no modules".into()
            };
            return Err(Unavailable::new(reason, remedy::for_module(module)));
        }
        let assignment = Assignment::ProbeBackend { backend: backend.clone(), hexagon: self.hexagon() };
        self.probe(assignment, &format!("the {} module", module.name()), remedy::for_driver(module)).await
    }

    async fn probe<T: Answer>(
        &self,
        assignment: Assignment,
        what: &str,
        remedy: &str,
    ) -> Result<T, Unavailable> {
        match within(TIME_LIMIT, self.launcher.run(&assignment)).await {
            Some(Ok(answer)) => answer,
            Some(Err(cause)) => {
                Err(Unavailable::new(format!("{what} ended the process that loaded it: {cause}"), remedy))
            }
            None => Err(Unavailable::new(format!("{what} did not answer within {TIME_LIMIT:?}"), remedy)),
        }
    }
}

impl Accelerators {
    fn add(&mut self, backend: &Backend, answer: Result<Vec<Accelerator>, Unavailable>) {
        let module = backend.module;
        // Each server was asked by a child of its own, to which its first device was RPC0.
        let earlier = self.listed.iter().filter(|(listed, _)| *listed == module).count();
        let name = |index, own: &str| {
            if module == Module::Rpc { format!("RPC{}", earlier + index) } else { own.into() }
        };
        let device =
            |name: &str, description: &str| Device::new(Runtime::LlamaCpp, name, module.class(), description);
        match answer {
            Ok(found) => {
                for mut accelerator in found {
                    accelerator.name = name(accelerator.index, &accelerator.name);
                    self.listed.push((module, device(&accelerator.name, &accelerator.description)));
                    self.available.push(accelerator);
                }
            }
            Err(why) => {
                let description =
                    backend.server.clone().unwrap_or_else(|| format!("the {} module", module.name()));
                let device = device(&name(0, module.first_device()), &description).lacking(why);
                self.listed.push((module, device));
            }
        }
    }
}
