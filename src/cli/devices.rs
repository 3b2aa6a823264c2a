//! `snapserve devices`.

use std::io::{self, Write};

use anyhow::Result;

use super::Format;
use crate::{config::StoreOptions, pool::Pool};

#[derive(clap::Args)]
pub(super) struct Devices {
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    store: StoreOptions,
}

impl Devices {
    pub(super) async fn run(self) -> Result<()> {
        let mut config = self.store.resolve()?;
        config.models.clear();
        let pool = Pool::new(config)?;
        let devices = pool.devices().await;
        let mut out = io::stdout();
        if let Format::Json = self.format {
            return Ok(writeln!(out, "{:#}", serde_json::json!(devices))?);
        }
        let hexagon = devices.hexagon.map(|version| format!(", Hexagon v{version}")).unwrap_or_default();
        writeln!(
            out,
            "Chipset: {}{hexagon}",
            devices.chipset.as_deref().unwrap_or("no Snapdragon detected")
        )?;
        for device in &devices.data {
            let state = if device.available { "available" } else { "unavailable" };
            writeln!(out, "{:15}{state:13}{}", device.id, device.description)?;
            for detail in [&device.version, &device.reason, &device.remedy].into_iter().flatten() {
                writeln!(out, "{:28}{detail}", "")?;
            }
        }
        Ok(())
    }
}
