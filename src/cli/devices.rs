//! `snapserve devices`.

use std::io::{self, Write};

use anyhow::Result;

use super::format::Format;
use crate::{
    host::{service::Service, supervisor},
    shared::config::{Flags, TakesSettings, group},
};

#[derive(clap::Args)]
pub(super) struct Devices {
    /// The form of the output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    settings: Flags<Self>,
}

impl TakesSettings for Devices {
    const SETTINGS: &[&str] = &[group::STORE, "compute", "rpc"];
}

impl Devices {
    pub(super) async fn run(self) -> Result<()> {
        let mut config = self.settings.resolve()?;
        config.models.clear();
        let devices = Service::new(config).await?.devices().await;
        let mut out = io::stdout();
        if let Format::Json = self.format {
            return Ok(writeln!(out, "{:#}", serde_json::json!(devices))?);
        }
        writeln!(out, "{}", chipset(&devices))?;
        for device in &devices.data {
            let state = if device.available { "available" } else { "unavailable" };
            writeln!(out, "{:21}{state:13}{}", device.id, device.description)?;
            for detail in [&device.version, &device.reason, &device.remedy].into_iter().flatten() {
                writeln!(out, "{:34}{detail}", "")?;
            }
        }
        Ok(())
    }
}

pub(super) fn chipset(devices: &supervisor::Devices) -> String {
    let hexagon = devices.hexagon.map(|version| format!(", Hexagon v{version}")).unwrap_or_default();
    format!("Chipset: {}{hexagon}", devices.chipset.as_deref().unwrap_or("no Snapdragon detected"))
}
