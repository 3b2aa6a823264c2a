//! `snapserve load`.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;

use super::remote::{Key, Remote, RemoteFlags};

#[derive(clap::Args)]
pub(super) struct Load {
    /// A model that the server lists
    model: String,
    /// Keep it loaded while it is idle
    #[arg(long)]
    pin: bool,
    /// Let it be unloaded when it is idle again, and load nothing
    #[arg(long, conflicts_with_all = ["pin", "compute"])]
    unpin: bool,
    /// The device, as for `serve` [default: the server's choice]
    #[arg(short, long, value_name = "DEVICE")]
    compute: Option<String>,
    #[command(flatten)]
    server: RemoteFlags,
}

impl Load {
    pub(super) async fn run(self) -> Result<()> {
        let (action, done) = match (self.pin, self.unpin) {
            (true, _) => ("pin", "pinned"),
            (_, true) => ("unpin", "unpinned"),
            _ => ("load", "loaded"),
        };
        let body = json!({"model": self.model, "compute": self.compute});
        Remote::new(&self.server, Key::Admin)?.post(&format!("/v1/library/{action}"), &body).await?;
        Ok(writeln!(io::stdout(), "{done} {}", self.model)?)
    }
}
