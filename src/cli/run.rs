//! `snapserve run`.

use anyhow::{Result, anyhow};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::CONTENT_TYPE;
use serde_json::json;

use super::terminal::{self, ChatOptions, Reply};
use crate::config::DEFAULT_HOST;

#[derive(clap::Args)]
pub(super) struct Run {
    /// A model that the server lists [default: the one that it was started with]
    model: Option<String>,
    /// The server's address and port, or its URL
    #[arg(long, env = "SNAPSERVE_HOST", default_value = DEFAULT_HOST, value_name = "ADDRESS:PORT")]
    host: String,
    /// The server's API key; of several, the first is sent
    #[arg(
        long,
        env = "SNAPSERVE_API_KEY",
        hide_env_values = true,
        value_name = "KEY",
        value_delimiter = ','
    )]
    api_key: Vec<String>,
    /// The device, as for `serve` [default: the server's choice]
    #[arg(short, long, value_name = "DEVICE")]
    compute: Option<String>,
    /// The layers that accelerators get [default: the server's choice]
    #[arg(short, long, value_name = "N")]
    ngl: Option<i32>,
    #[command(flatten)]
    chat: ChatOptions,
}

impl Run {
    pub(super) async fn run(self) -> Result<()> {
        let server = self.host.trim_end_matches('/').trim_end_matches("/v1");
        let url =
            format!("{}{server}{}", if server.contains("://") { "" } else { "http://" }, terminal::ROUTE);
        // A proxy that is set for the hub must not get the chat with a local server.
        let client = reqwest::Client::builder().no_proxy().build()?;
        let fields = json!({"model": self.model, "compute": self.compute, "ngl": self.ngl});
        terminal::chat(self.chat, fields, async |body| {
            let mut request = client.post(&url).header(CONTENT_TYPE, "application/json").body(body);
            if let Some(key) = self.api_key.first() {
                request = request.bearer_auth(key.trim());
            }
            let response = request.send().await.map_err(|error| {
                let error = anyhow::Error::from(error);
                anyhow!(
                    "no server answers at {server} ({}); `snapserve serve` starts one",
                    error.root_cause()
                )
            })?;
            Ok(Reply { status: response.status(), body: response.bytes_stream().err_into().boxed() })
        })
        .await
    }
}
