//! `snapserve pull`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use crate::{
    config::{DeviceOptions, StoreOptions},
    device::Choices,
    protocol::Target,
    store::{Source, Store},
};

#[derive(clap::Args)]
pub(super) struct Pull {
    /// org/repo[:QUANT], a Hugging Face URL, AI Hub's qualcomm/NAME, FOLDER[:QUANT] or a bundle's zip
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    device: DeviceOptions,
    #[command(flatten)]
    store: StoreOptions,
}

impl Pull {
    pub(super) fn run(self) -> Result<()> {
        let config = self.device.resolve(self.store)?;
        let (store, choices) = (Store::new(&config.data_dir), Choices::new(&config)?);
        for name in &self.models {
            let target = Target::of_machine(&config).with(&choices.of(name));
            let model = store
                .fetch(&Source::parse(name)?, &target)
                .with_context(|| format!("cannot pull `{name}`"))?;
            if let Err(error) = store.amend(&model.path) {
                tracing::warn!("{} still lacks its own sampling defaults and end tokens: {error}", model.id);
            }
            writeln!(io::stdout(), "{} ({}) is at {}", model.id, ByteSize(model.size), model.path.display())?;
        }
        Ok(())
    }
}
