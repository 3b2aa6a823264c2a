//! `snapserve serve`.

use std::{cell::Cell, io};

use anyhow::Result;
use serde_json::json;
use tokio::sync::oneshot;

use super::{logs, parent};
use crate::{
    host::http::{Server, serve},
    shared::config::{Config, Flags, TakesSettings, group},
};

#[derive(clap::Args)]
pub(super) struct Serve {
    #[command(flatten)]
    settings: ServerSettings,
    /// For the Python package: print the URL or the error as a line of JSON, and end when the input closes.
    #[arg(long, hide = true)]
    handshake: bool,
}

/// Every setting.
#[derive(clap::Args)]
pub(super) struct ServerSettings {
    #[command(flatten)]
    flags: Flags<Self>,
}

impl TakesSettings for ServerSettings {
    const SETTINGS: &[&str] = group::ALL;
}

impl ServerSettings {
    /// Also starts the log. `logs_json` is set once that is known, for the sake of an error.
    pub(super) fn apply(&self, logs_json: &mut bool) -> Result<Config> {
        let config = self.flags.resolve()?;
        *logs_json = config.logs_json();
        logs::init("info", *logs_json);
        Ok(config)
    }
}

impl Serve {
    pub(super) async fn run(self, logs_json: &mut bool) -> Result<()> {
        let config = self.settings.apply(logs_json);
        if self.handshake { serve_parent(config).await } else { serve(config?).await }
    }
}

async fn serve_parent(config: Result<Config>) -> Result<()> {
    let (close, closed) = oneshot::channel();
    std::thread::spawn(move || close.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let is_ready = Cell::new(false);
    let on_ready = |url: &str| {
        is_ready.set(true);
        parent::report_ready(json!({"url": url}));
    };
    let served = async { Server::run_private(config?, on_ready, async { _ = closed.await }).await }.await;
    if let Err(error) = &served
        && !is_ready.get()
    {
        parent::report_failure(error);
    }
    served
}
