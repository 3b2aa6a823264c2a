//! `snapserve pull`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use crate::{config::StoreOptions, store::Source};

#[derive(clap::Args)]
pub(super) struct Pull {
    /// org/repo[:QUANT], a Hugging Face URL, or FOLDER[:QUANT] with safetensors
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    store: StoreOptions,
}

impl Pull {
    pub(super) fn run(self) -> Result<()> {
        let store = super::open_store(self.store)?;
        for name in &self.models {
            let model =
                store.fetch(&Source::parse(name)?).with_context(|| format!("cannot pull `{name}`"))?;
            writeln!(io::stdout(), "{} ({}) is at {}", model.id, ByteSize(model.size), model.path.display())?;
        }
        Ok(())
    }
}
