//! `snapserve rm`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use super::remote::{self, Key, Remote, RemoteFlags};
use crate::shared::{
    config::{Flags, TakesSettings, group},
    store::Store,
};

#[derive(clap::Args)]
#[command(mut_arg("host", remote::only_as_a_flag))]
pub(super) struct Rm {
    /// org/repo:QUANT, or org/repo for all its quantisations and unfinished downloads
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    settings: Flags<Self>,
    #[command(flatten)]
    server: RemoteFlags,
}

impl TakesSettings for Rm {
    const SETTINGS: &[&str] = &[group::STORE];
}

impl Rm {
    pub(super) fn is_remote(&self) -> bool {
        self.server.host.is_some()
    }

    pub(super) async fn run_on_server(self) -> Result<()> {
        let server = Remote::new(&self.server, Key::Admin)?;
        for name in &self.models {
            server.post("/v1/library/delete", &json!({"model": name})).await?;
            writeln!(io::stdout(), "removed {name}")?;
        }
        Ok(())
    }

    pub(super) fn run(self) -> Result<()> {
        let config = self.settings.resolve()?;
        let store = Store::new(&config.data_dir).with_folders(&config.models_dirs);
        for name in &self.models {
            for removed in store.remove(name)? {
                writeln!(io::stdout(), "removed {removed}")?;
            }
        }
        Ok(())
    }
}
