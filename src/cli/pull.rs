//! `snapserve pull`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use crate::{
    config::StoreOptions,
    device,
    store::{Source, Store},
};

#[derive(clap::Args)]
pub(super) struct Pull {
    /// org/repo[:QUANT], a Hugging Face URL, AI Hub's qualcomm/NAME, FOLDER[:QUANT] or a bundle's zip
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    store: StoreOptions,
}

impl Pull {
    pub(super) fn run(self) -> Result<()> {
        let config = self.store.resolve()?;
        let (store, chipset) = (Store::new(&config.data_dir), device::chipset(&config));
        for name in &self.models {
            let model = store
                .fetch(&Source::parse(name)?, chipset.as_deref())
                .with_context(|| format!("cannot pull `{name}`"))?;
            writeln!(io::stdout(), "{} ({}) is at {}", model.id, ByteSize(model.size), model.path.display())?;
        }
        Ok(())
    }
}
