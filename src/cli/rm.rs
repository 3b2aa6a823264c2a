//! `snapserve rm`.

use std::io::{self, Write};

use anyhow::Result;

use crate::{config::StoreOptions, store::HubModel};

#[derive(clap::Args)]
pub(super) struct Rm {
    /// org/repo:QUANT, or org/repo for all its quantisations and unfinished downloads
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    store: StoreOptions,
}

impl Rm {
    pub(super) fn run(self) -> Result<()> {
        let store = super::open_store(self.store)?;
        for name in &self.models {
            for removed in store.remove(&HubModel::parse(name)?)? {
                writeln!(io::stdout(), "removed {removed}")?;
            }
        }
        Ok(())
    }
}
