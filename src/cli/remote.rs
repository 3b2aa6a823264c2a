//! How a command reaches a running server.

use anyhow::{Result, anyhow, bail};
use reqwest::{Client, RequestBuilder, Response};
use serde_json::Value;

use crate::shared::{config::file, os};

#[derive(clap::Args)]
pub(super) struct RemoteFlags {
    /// The server's address and port, or its URL [default: where `serve` listens]
    #[arg(long, env = "SNAPSERVE_HOST", value_name = "ADDRESS:PORT")]
    pub host: Option<String>,
    /// The server's API key; of several, the first is sent
    #[arg(
        long,
        env = "SNAPSERVE_API_KEY",
        hide_env_values = true,
        value_name = "KEY",
        value_delimiter = ','
    )]
    api_key: Vec<String>,
    /// The server's admin key, likewise
    #[arg(
        long,
        env = "SNAPSERVE_ADMIN_KEY",
        hide_env_values = true,
        value_name = "KEY",
        value_delimiter = ','
    )]
    admin_key: Vec<String>,
}

/// For a command that works on the store itself unless a flag names a server. The variable is set for `serve`,
/// and does not ask for that.
pub(super) fn only_as_a_flag(host: clap::Arg) -> clap::Arg {
    host.env(None).help("Have the server at this address or URL do it, in its own store")
}

/// The kind of key that a command would rather send.
#[derive(Clone, Copy)]
pub(super) enum Key {
    User,
    Admin,
}

pub(super) struct Remote {
    client: Client,
    url: String,
    key: Option<String>,
}

impl Remote {
    /// The keys in the file of settings go only to the server that the file is about.
    pub(super) fn new(flags: &RemoteFlags, key: Key) -> Result<Self> {
        let [mut users, mut admins] = [flags.api_key.clone(), flags.admin_key.clone()];
        let host = match &flags.host {
            Some(host) => host.clone(),
            None => {
                let saved = file::read(None).map_err(anyhow::Error::msg)?;
                users.extend(saved.api_keys);
                admins.extend(saved.admin_keys);
                if saved.https { format!("https://{}", saved.host) } else { saved.host }
            }
        };
        let keys = match key {
            Key::User => [users, admins],
            Key::Admin => [admins, users],
        };
        let server = host.trim_end_matches('/').trim_end_matches("/v1");
        let scheme = if server.contains("://") { "" } else { "http://" };
        // A proxy that is set for the hub must not get what is meant for a local server.
        let client = os::http_client().no_proxy().build()?;
        Ok(Self { client, url: format!("{scheme}{server}"), key: keys.into_iter().flatten().next() })
    }

    pub(super) async fn get(&self, route: &str) -> Result<Value> {
        Ok(self.send(self.client.get(format!("{}{route}", self.url))).await?.json().await?)
    }

    pub(super) async fn post(&self, route: &str, body: &Value) -> Result<Response> {
        self.send(self.client.post(format!("{}{route}", self.url)).json(body)).await
    }

    /// Gives each event of a stream to `on_event`, until that says it was the last.
    pub(super) async fn stream(
        &self,
        route: &str,
        body: &Value,
        mut on_event: impl FnMut(&Value) -> Result<bool>,
    ) -> Result<()> {
        let mut response = self.post(route, body).await?;
        let mut unread = Vec::new();
        while let Some(bytes) = response.chunk().await? {
            unread.extend(bytes);
            while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = unread.drain(..=end).collect();
                let Some(data) = line.strip_prefix(b"data: ") else { continue };
                let event = serde_json::from_slice(data)?;
                refuse_error(&event)?;
                if on_event(&event)? {
                    return Ok(());
                }
            }
        }
        bail!("the stream ended before the reply did")
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let request = self.key.iter().map(|key| key.trim()).fold(request, RequestBuilder::bearer_auth);
        let response = request.send().await.map_err(|error| {
            let (server, error) = (self.url.trim_start_matches("http://"), anyhow::Error::from(error));
            anyhow!("no server answers at {server} ({}); `snapserve serve` starts one", error.root_cause())
        })?;
        let status = response.status();
        if !status.is_success() {
            refuse_error(&response.json().await.unwrap_or_default())?;
            bail!("the server answered {status}");
        }
        Ok(response)
    }
}

/// A text in a server's answer, or nothing.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn refuse_error(body: &Value) -> Result<()> {
    match body["error"]["message"].as_str() {
        Some(message) => bail!("{message}"),
        None => Ok(()),
    }
}
