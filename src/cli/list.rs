//! `snapserve list`.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::{Value, json};

use super::format::Format;
use crate::shared::{
    config::{Flags, TakesSettings, group},
    store::{Store, Stored},
};

#[derive(clap::Args)]
pub(super) struct List {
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
        let models = Store::new(&self.settings.resolve()?.data_dir).list();
        let mut out = io::stdout().lock();
        match self.format {
            Format::Json => writeln!(out, "{:#}", models.iter().map(to_json).collect::<Value>())?,
            Format::Table if models.is_empty() => {
                eprintln!("No models are stored. `snapserve pull` adds one.")
            }
            Format::Table => {
                let width = models.iter().map(|stored| stored.model.id.len()).max().unwrap_or_default();
                writeln!(out, "{:width$}  {:>10}  CACHE", "MODEL", "SIZE")?;
                for Stored { model, cache, .. } in &models {
                    writeln!(
                        out,
                        "{:width$}  {:>10}  {}",
                        model.id,
                        ByteSize(model.size).to_string(),
                        cache.name()
                    )?;
                }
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
