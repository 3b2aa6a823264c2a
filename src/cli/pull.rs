//! `snapserve pull`.

use std::io::{self, Write};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::remote::{self, Key, Remote, RemoteFlags, text};
use crate::{
    shared::{
        config::{Flags, ModelSettings, TakesSettings, group},
        store::{Source, Store},
    },
    worker,
};

#[derive(clap::Args)]
#[command(mut_arg("host", remote::only_as_a_flag))]
pub(super) struct Pull {
    /// org/repo[:QUANT] on Hugging Face, qualcomm/NAME on AI Hub, docker.io/ai/NAME[:TAG],
    /// modelscope.cn/org/repo[:QUANT], a hub's URL, FOLDER[:QUANT] or a bundle's zip
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    #[command(flatten)]
    settings: Flags<Self>,
    #[command(flatten)]
    server: RemoteFlags,
}

impl TakesSettings for Pull {
    const SETTINGS: &[&str] = &[group::STORE, "compute", "rpc"];
}

impl Pull {
    pub(super) fn is_remote(&self) -> bool {
        self.server.host.is_some()
    }

    /// If this process is ended, the server's pull goes on.
    pub(super) async fn run_on_server(self) -> Result<()> {
        let server = Remote::new(&self.server, Key::Admin)?;
        for name in &self.models {
            let bar = worker::progress_bar();
            let body = json!({"model": name, "stream": true});
            server.stream("/v1/library/pull", &body, |event| show_progress(event, &bar)).await?;
        }
        Ok(())
    }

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

/// Gives whether the event was the last.
fn show_progress(event: &Value, bar: &ProgressBar) -> Result<bool> {
    if event["status"] == "done" {
        bar.finish_and_clear();
        writeln!(io::stdout(), "{} is stored on the server", text(&event["id"]))?;
        return Ok(true);
    }
    bar.set_message(event["file"].as_str().unwrap_or(text(&event["status"])).escape_debug().to_string());
    bar.set_length(event["total_bytes"].as_u64().unwrap_or_default());
    bar.set_position(event["completed_bytes"].as_u64().unwrap_or_default());
    Ok(false)
}
