//! `snapserve rm`.

use std::io::{self, Write};

use anyhow::Result;

use crate::shared::{
    config::{Flags, TakesSettings, group},
    store::{HubModel, Store},
};

#[derive(clap::Args)]
pub(super) struct Rm {
    /// org/repo:QUANT, or org/repo for all its quantisations and unfinished downloads
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    settings: Flags<Self>,
}

impl TakesSettings for Rm {
    const SETTINGS: &[&str] = &[group::STORE];
}

impl Rm {
    pub(super) fn run(self) -> Result<()> {
        let store = Store::new(&self.settings.resolve()?.data_dir);
        for name in &self.models {
            for removed in store.remove(&HubModel::parse(name)?)? {
                writeln!(io::stdout(), "removed {removed}")?;
            }
        }
        Ok(())
    }
}
