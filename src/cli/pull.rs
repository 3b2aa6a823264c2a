//! `snapserve pull`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use crate::{
    shared::{
        config::{Flags, ModelSettings, TakesSettings, group},
        store::{Source, Store},
    },
    worker,
};

#[derive(clap::Args)]
pub(super) struct Pull {
    /// org/repo[:QUANT] on Hugging Face, qualcomm/NAME on AI Hub, docker.io/ai/NAME[:TAG],
    /// modelscope.cn/org/repo[:QUANT], a hub's URL, FOLDER[:QUANT] or a bundle's zip
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    settings: Flags<Self>,
}

impl TakesSettings for Pull {
    const SETTINGS: &[&str] = &[group::STORE, "compute", "rpc"];
}

impl Pull {
    pub(super) fn run(self) -> Result<()> {
        let settings = ModelSettings::new(self.settings.resolve()?).map_err(anyhow::Error::msg)?;
        let store = Store::new(&settings.server.data_dir);
        let installed = worker::installation().modules;
        for name in &self.models {
            let target = settings.of(name).target(&installed);
            let model = worker::fetch_model(&store, &Source::parse(name)?, &target)
                .with_context(|| format!("cannot pull `{name}`"))?;
            if let Err(error) = worker::amend(&store, &model.path) {
                tracing::warn!("{} still lacks its own sampling defaults and end tokens: {error}", model.id);
            }
            writeln!(io::stdout(), "{} ({}) is at {}", model.id, ByteSize(model.size), model.path.display())?;
        }
        Ok(())
    }
}
