//! Finds out which devices can serve. A driver may crash or hang, so a child does the asking.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::child::Launcher;
use crate::{
    device::{self, Chipset, Cpu},
    protocol::{Assignment, Runtime, Unavailable},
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

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Device {
    /// `runtime:unit`, as `compute` takes it.
    #[schema(example = "qairt:npu")]
    pub id: String,
    pub description: String,
    pub available: bool,
    /// The version of a runtime that is loaded at run time.
    pub version: Option<String>,
    /// Why it is not available.
    pub reason: Option<String>,
    pub remedy: Option<String>,
}

impl Devices {
    pub(super) async fn discover(launcher: &Launcher, cpu: &Cpu, chipset: Option<String>) -> Self {
        let npu = if cfg!(target_arch = "x86_64") {
            "Qualcomm's emulator of the Hexagon NPU"
        } else {
            "the Hexagon NPU"
        };
        let data = vec![
            Device::new(
                Runtime::LlamaCpp,
                format!("{}, {} threads", device::cpu_name(), cpu.threads),
                Ok(None),
            ),
            Device::new(Runtime::Qairt, npu.into(), probe_genie(launcher).await.map(Some)),
        ];
        let hexagon = chipset.as_deref().and_then(Chipset::named).map(|chipset| chipset.hexagon);
        Self { object: "list", chipset, hexagon, data }
    }

    pub(crate) fn of(&self, runtime: Runtime) -> &Device {
        self.data.iter().find(|device| device.id == runtime.device_id()).expect("every runtime is listed")
    }
}

impl Device {
    fn new(runtime: Runtime, description: String, found: Result<Option<String>, Unavailable>) -> Self {
        let (reason, remedy) = found.clone().err().map(|why| (why.reason, why.remedy)).unzip();
        Self {
            id: runtime.device_id(),
            description,
            available: found.is_ok(),
            version: found.ok().flatten(),
            reason,
            remedy,
        }
    }

    /// The reason and the remedy in one, if it is not available.
    pub(crate) fn complaint(&self) -> Option<String> {
        Some(format!("{}. {}", self.reason.as_ref()?, self.remedy.as_ref()?))
    }
}

async fn probe_genie(launcher: &Launcher) -> Result<String, Unavailable> {
    let asked = async { launcher.start(&Assignment::ProbeGenie).await?.answer().await? };
    let answer = tokio::time::timeout(TIME_LIMIT, asked).await.unwrap_or_else(|_| Err("it hung".into()));
    answer.unwrap_or_else(|cause| {
        Err(Unavailable {
            reason: format!("libGenie ended the process that loaded it: {cause}"),
            remedy: "Check that SNAPSERVE_QAIRT_LIB names a QAIRT build for this system".into(),
        })
    })
}
