//! `snapserve ps`.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::Value;

use super::{
    format::{Format, print_table},
    remote::{Key, Remote, RemoteFlags, text},
};

#[derive(clap::Args)]
pub(super) struct Ps {
    /// The form of the output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    server: RemoteFlags,
}

impl Ps {
    pub(super) async fn run(self) -> Result<()> {
        let engines = Remote::new(&self.server, Key::User)?.get("/v1/engines").await?["data"].take();
        let rows = Vec::from_iter(engines.as_array().into_iter().flatten().map(row));
        match self.format {
            Format::Json => writeln!(io::stdout(), "{engines:#}")?,
            Format::Table if rows.is_empty() => eprintln!("No model is loaded."),
            Format::Table => {
                print_table(["MODEL", "DEVICE", "MEMORY", "CONTEXT", "RUNNING", "WAITING", "STATE"], rows)?
            }
        }
        Ok(())
    }
}

fn row(engine: &Value) -> [String; 7] {
    [
        text(&engine["model"]).into(),
        text(&engine["device"]).into(),
        ByteSize(engine["memory_bytes"].as_u64().unwrap_or_default()).to_string(),
        engine["context_length"].to_string(),
        engine["running"].to_string(),
        engine["waiting"].to_string(),
        format!("{}{}", text(&engine["state"]), if engine["is_pinned"] == true { ", pinned" } else { "" }),
    ]
}
