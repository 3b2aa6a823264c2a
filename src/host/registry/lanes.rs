//! Turns a value of `compute` into lanes of the devices that this machine has.

use super::warnings::Warnings;
use crate::{
    host::{
        error::{Error, RefusalKind},
        supervisor::{Accelerators, Discovery},
    },
    shared::{
        config::Config,
        device::{self, Class, Compute, Lane, LanePair, Mode, Module, Place, Runtime, Unmet},
    },
};

pub(crate) struct Lanes {
    pub discovery: Discovery,
    warnings: Warnings,
}

impl Lanes {
    pub(super) fn new(discovery: Discovery) -> Self {
        Self { discovery, warnings: Warnings::default() }
    }

    /// The lanes on which a GGUF model may prefill and decode, if accelerators get so many `layers`.
    /// `param` is the setting that `compute` came from.
    pub(super) async fn pairs(
        &self,
        param: &str,
        compute: &Compute,
        layers: Option<u32>,
    ) -> Result<Vec<LanePair>, Error> {
        let none = Accelerators::default();
        let keeps_to_cpu = layers == Some(0) || compute.modules().is_empty();
        let accelerators = if keeps_to_cpu { &none } else { self.discovery.accelerators().await };
        if compute.mode == Mode::Auto {
            for (module, device) in &accelerators.listed {
                if self.discovery.is_expected(*module)
                    && let Some(complaint) = device.complaint()
                {
                    self.warnings.log_once(format!("`auto` passes over {}: {complaint}", device.id));
                }
            }
        }
        compute.pairs(&accelerators.available, layers).map_err(|unmet| match unmet {
            Unmet::Absent(place) => {
                RefusalKind::DeviceUnavailable.of(param, self.absence(&place, accelerators))
            }
            Unmet::Overlap(unit) => RefusalKind::Invalid
                .of(param, format_args!("would prefill and decode on `{unit}`, which is no split")),
        })
    }

    /// Where a projector runs.
    pub(super) async fn encoder(&self, config: &Config) -> Result<Lane, Error> {
        match self.pairs("encoder_compute", &config.encoder_compute(), None).await {
            Ok(pairs) => Ok(pairs[0][0].clone()),
            // The fault is in the settings, and not in the request.
            Err(error) => Err(Error::NoEncoder(error.to_string())),
        }
    }

    /// Refuses a device for the whole server that no model could run on.
    pub(super) async fn check_server(&self, config: &Config) -> Result<(), Error> {
        let compute = config.compute();
        let suits_bundles = compute.mode == Mode::On(Place::Class(Class::Npu));
        if compute.mode == Mode::Auto || suits_bundles && self.discovery.genie().await.available {
            return Ok(());
        }
        self.pairs("compute", &compute, config.ngl.and_then(|ngl| ngl.try_into().ok())).await?;
        Ok(())
    }

    /// The name of a lane in replies, reports and metrics.
    pub(super) async fn label(&self, runtime: Runtime, lane: &Lane) -> String {
        match runtime {
            Runtime::Qairt => Class::Npu.name().into(),
            Runtime::LlamaCpp if lane.is_cpu() => Class::Cpu.name().into(),
            Runtime::LlamaCpp => device::label(lane, &self.discovery.accelerators().await.available),
        }
    }

    /// Says what is absent and why, and what there is.
    fn absence(&self, place: &Place, accelerators: &Accelerators) -> String {
        let wanted = match place {
            Place::Class(class) => format!("names `{}`, which is not available", class.name()),
            Place::Devices(names) => format!("names `{}`, which is not available", names.join(",")),
            Place::Hybrid => "needs an accelerator, and none is available".into(),
        };
        let mut lacking: Vec<_> = accelerators
            .listed
            .iter()
            .filter(|(module, device)| place.may_use(*module) && !device.available)
            .collect();
        // A module that is installed is the one that the user has in mind.
        lacking.sort_by_key(|(module, _)| !self.discovery.is_installed(*module));
        let why = match lacking.first() {
            Some((_, device)) => format!(". {}: {}", device.id, device.complaint().unwrap_or_default()),
            None if place.may_use(Module::Hexagon) => {
                ". GGML_HEXAGON_DEVICES sets the number of NPU sessions".into()
            }
            None if place.may_use(Module::Rpc) => ". --rpc adds a server".into(),
            None => String::new(),
        };
        let names = accelerators.available.iter().map(|accelerator| format!(", {}", accelerator.name));
        format!("{wanted}{why}. For GGUF models there is cpu{}", names.collect::<String>())
    }
}
