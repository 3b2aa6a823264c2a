//! `snapserve run`.

use anyhow::{Result, anyhow};
use futures_util::{StreamExt, TryStreamExt};
use reqwest::header::CONTENT_TYPE;

use super::terminal::{self, ChatOptions, Reply};
use crate::config::DEFAULT_HOST;

#[derive(clap::Args)]
pub(super) struct Run {
    /// A model that the server lists [default: the one that it was started with]
    model: Option<String>,
    /// The server's address and port, or its URL
    #[arg(long, env = "SNAPSERVE_HOST", default_value = DEFAULT_HOST, value_name = "ADDRESS:PORT")]
    host: String,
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
        terminal::chat(self.chat, self.model, async |body| {
            let sent = client.post(&url).header(CONTENT_TYPE, "application/json").body(body).send().await;
            let response = sent.map_err(|error| {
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
