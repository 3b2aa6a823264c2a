//! `snapserve serve`.

use std::io;

use anyhow::Result;
use tokio::sync::oneshot;

use super::logs;
use crate::{Server, config::Options};

#[derive(clap::Args)]
pub(super) struct Serve {
    #[command(flatten)]
    options: Options,
    /// For the Python package, whose server must end with it however it ends.
    #[arg(long, hide = true)]
    until_input_closes: bool,
}

impl Serve {
    /// `logs_json` is set once that is known, for the sake of an error.
    pub(super) async fn run(self, logs_json: &mut bool) -> Result<()> {
        let config = self.options.resolve()?;
        *logs_json = config.logs_json()?;
        logs::init("info", *logs_json);
        if !self.until_input_closes {
            return crate::serve(config).await;
        }
        let (close, closed) = oneshot::channel();
        std::thread::spawn(move || close.send(io::copy(&mut io::stdin(), &mut io::sink())));
        Server::bind(config).await?.run_until(async { _ = closed.await }).await
    }
}
