//! `snapserve stop`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use super::remote::{Key, Remote, RemoteFlags};

#[derive(clap::Args)]
pub(super) struct Stop {
    /// Models that the server lists
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    server: RemoteFlags,
}

impl Stop {
    pub(super) async fn run(self) -> Result<()> {
        let server = Remote::new(&self.server, Key::Admin)?;
        for model in &self.models {
            server.post("/v1/library/unload", &json!({"model": model})).await?;
            writeln!(io::stdout(), "stopped {model}")?;
        }
        Ok(())
    }
}
