//! `snapserve serve`.

use std::io;

use anyhow::Result;
use tokio::sync::oneshot;

use super::logs;
use crate::{
    host::http::{Server, serve},
    shared::config::{Flags, TakesSettings, group},
};

#[derive(clap::Args)]
pub(super) struct Serve {
    #[command(flatten)]
    settings: Flags<Self>,
    /// For the Python package, whose server must end with it however it ends.
    #[arg(long, hide = true)]
    until_input_closes: bool,
}

impl TakesSettings for Serve {
    const SETTINGS: &[&str] = group::ALL;
}

impl Serve {
    /// `logs_json` is set once that is known, for the sake of an error.
    pub(super) async fn run(self, logs_json: &mut bool) -> Result<()> {
        let config = self.settings.resolve()?;
        *logs_json = config.logs_json();
        logs::init("info", *logs_json);
        if !self.until_input_closes {
            return serve(config).await;
        }
        let (close, closed) = oneshot::channel();
        std::thread::spawn(move || close.send(io::copy(&mut io::stdin(), &mut io::sink())));
        Server::bind(config).await?.run_until(async { _ = closed.await }).await
    }
}
