//! `snapserve list`.

use std::{
    io::{self, Write},
    path::Path,
};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::format::{Format, print_table};
use crate::{
    shared::{
        config::{Config, Flags, TakesSettings, group},
        store::{HubModel, Kind, Store, Stored},
    },
    worker::{self, Offer},
};

#[derive(clap::Args)]
pub(super) struct List {
    /// List only the quantisations of this model, the best first
    model: Option<String>,
    /// List what the model's hub has, or with no model what AI Hub has for this chipset. `--chipset all` is any
    #[arg(long)]
    available: bool,
    /// List the chipsets that AI Hub knows
    #[arg(long, conflicts_with_all = ["model", "available"])]
    chipsets: bool,
    /// The form of the output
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
        let listed = self.settings.resolve().and_then(|config| match (self.chipsets, self.available) {
            (true, _) => self.print_chipsets(&config),
            (_, true) => self.print_available(&config),
            _ => self.print_stored(&config),
        });
        listed.inspect_err(|error| self.format.report_failure(error))
    }

    fn print_chipsets(&self, config: &Config) -> Result<()> {
        let target = config.target(&[]);
        let chipsets = worker::chipsets(&target)?.into_iter();
        match self.format {
            Format::Json => {
                let chipsets =
                    Value::from_iter(chipsets.map(|own| json!({"name": own.name, "aliases": own.aliases})));
                writeln!(io::stdout(), "{:#}", json!({"detected": target.chipset, "chipsets": chipsets}))?;
            }
            Format::Table => print_table(
                ["CHIPSET", "ALIASES"],
                chipsets.map(|own| [own.name, own.aliases.join(", ")]).collect(),
            )?,
        }
        Ok(())
    }

    fn print_available(&self, config: &Config) -> Result<()> {
        let target = config.target(&worker::installation().modules);
        let offers = match &self.model {
            Some(name) => worker::quantisations(&HubModel::parse(name)?, &target)?,
            None => worker::available(&target)?,
        };
        match (&self.model, &target.chipset) {
            (Some(_), _) => {}
            (None, Some(chipset)) => {
                eprintln!("AI Hub has these for {chipset}. `snapserve pull MODEL` fetches one.")
            }
            (None, None) => {
                eprintln!("No Snapdragon chipset was detected, so no bundle is listed. --chipset names one.")
            }
        }
        match self.format {
            Format::Json => Ok(writeln!(io::stdout(), "{:#}", json!(offers))?),
            Format::Table => Ok(print_offers(&offers)?),
        }
    }

    fn print_stored(&self, config: &Config) -> Result<()> {
        let store = Store::new(&config.data_dir).with_folders(&config.models_dirs);
        let models = match &self.model {
            Some(name) => store.all_named(name, &config.target(&worker::installation().modules)),
            None => store.list(),
        };
        let mut out = io::stdout().lock();
        match self.format {
            Format::Json => writeln!(out, "{:#}", models.iter().map(to_json).collect::<Value>())?,
            Format::Table if models.is_empty() && self.model.is_some() => {
                eprintln!("No stored model has that name.")
            }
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

fn print_offers(offers: &[Offer]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    let width = offers.iter().map(|offer| offer.id.len()).max().unwrap_or_default();
    writeln!(out, "{:width$}  RUNTIME", "MODEL")?;
    for offer in offers {
        let size = offer.size.map(|size| format!("  ({} to download)", ByteSize(size)));
        let remark = offer.obstacle.as_ref().map(|obstacle| format!("  ({obstacle})")).or(size);
        writeln!(out, "{:width$}  {}{}", offer.id, offer.runtime, remark.unwrap_or_default())?;
    }
    Ok(())
}

fn to_json(stored: &Stored) -> Value {
    json!({
        "id": stored.model.id,
        "name": stored.repository,
        "quant": stored.quant,
        "runtime": stored.model.runtime().name(),
        "kind": Kind::name(Kind::of(&stored.model), stored.model.has_encoder()),
        "size": stored.model.size,
        "cache": stored.cache.name(),
        "path": stored.model.path.to_string_lossy(),
        "projector": stored.model.projector().as_deref().map(Path::to_string_lossy),
    })
}
