//! `snapserve list`.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::format::{Format, print_table};
use crate::{
    shared::{
        config::{Config, Flags, TakesSettings, group},
        store::{Store, Stored},
    },
    worker,
};

#[derive(clap::Args)]
pub(super) struct List {
    /// List what AI Hub has for this chipset, in place of what is stored
    #[arg(long)]
    available: bool,
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    settings: Flags<Self>,
}

impl TakesSettings for List {
    const SETTINGS: &[&str] = &[group::STORE];
}

impl List {
    pub(super) fn run(self) -> Result<()> {
        let config = self.settings.resolve()?;
        if self.available { self.print_available(&config) } else { self.print_stored(&config) }
    }

    fn print_available(&self, config: &Config) -> Result<()> {
        let target = config.target(&[]);
        let offers = worker::available(&target)?;
        match &target.chipset {
            Some(chipset) => eprintln!("AI Hub has these for {chipset}. `snapserve pull MODEL` fetches one."),
            None => {
                eprintln!("No Snapdragon chipset was detected, so no bundle is listed. --chipset names one.")
            }
        }
        let mut out = io::stdout().lock();
        match self.format {
            Format::Json => writeln!(out, "{:#}", json!(offers))?,
            Format::Table => {
                let width = offers.iter().map(|offer| offer.id.len()).max().unwrap_or_default();
                writeln!(out, "{:width$}  RUNTIME", "MODEL")?;
                for offer in offers {
                    let obstacle =
                        offer.obstacle.map(|obstacle| format!("  ({obstacle})")).unwrap_or_default();
                    writeln!(out, "{:width$}  {}{obstacle}", offer.id, offer.runtime)?;
                }
            }
        }
        Ok(())
    }

    fn print_stored(&self, config: &Config) -> Result<()> {
        let models = Store::new(&config.data_dir).with_folders(&config.models_dirs).list();
        let mut out = io::stdout().lock();
        match self.format {
            Format::Json => writeln!(out, "{:#}", models.iter().map(to_json).collect::<Value>())?,
            Format::Table if models.is_empty() => {
                eprintln!("No models are stored. `snapserve pull` adds one.")
            }
            Format::Table => {
                let row = |Stored { model, cache, .. }| {
                    [model.id, ByteSize(model.size).to_string(), cache.name().into()]
                };
                print_table(["MODEL", "SIZE", "CACHE"], models.into_iter().map(row).collect())?;
            }
        }
        Ok(())
    }
}

fn to_json(stored: &Stored) -> Value {
    json!({
        "id": stored.model.id,
        "name": stored.repository,
        "quant": stored.quant,
        "runtime": stored.model.runtime().name(),
        "size": stored.model.size,
        "cache": stored.cache.name(),
        "path": stored.model.path.to_string_lossy(),
    })
}
