//! `snapserve run`: a terminal chat through a running server's chat route.

use anyhow::{Result, anyhow, bail};
use reqwest::Response;
use serde_json::{Value, json};

use super::terminal::{self, ChatOptions, Printer, Summary};
use crate::shared::{config::file, os};

#[derive(clap::Args)]
pub(super) struct Run {
    /// A model that the server lists [default: the one that it was started with]
    model: Option<String>,
    /// The server's address and port, or its URL [default: where `serve` listens]
    #[arg(long, env = "SNAPSERVE_HOST", value_name = "ADDRESS:PORT")]
    host: Option<String>,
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
    /// The NPU's power mode, as for `serve` [default: the server's choice]
    #[arg(long, env = "SNAPSERVE_POWER_MODE", value_name = "MODE")]
    power_mode: Option<String>,
    /// Whether a model that can reason does so [default: the server's choice]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    think: Option<bool>,
    #[command(flatten)]
    chat: ChatOptions,
}

impl Run {
    pub(super) async fn run(self) -> Result<()> {
        let (host, keys) = self.server()?;
        let server = host.trim_end_matches('/').trim_end_matches("/v1");
        let scheme = if server.contains("://") { "" } else { "http://" };
        let url = format!("{scheme}{server}/v1/chat/completions");
        // A proxy that is set for the hub must not get the chat with a local server.
        let client = os::http_client().no_proxy().build()?;
        terminal::chat(&self.chat, async |messages, printer| {
            let mut body = json!(self.chat);
            body["model"] = json!(self.model);
            body["compute"] = json!(self.compute);
            body["ngl"] = json!(self.ngl);
            body["power_mode"] = json!(self.power_mode);
            body["enable_think"] = json!(self.think);
            body["stream"] = json!(true);
            body["messages"] = messages
                .iter()
                .map(|message| json!({"role": message.role, "content": message.content}))
                .collect();
            let mut request = client.post(&url).json(&body);
            if let Some(key) = keys.first() {
                request = request.bearer_auth(key.trim());
            }
            let response = request.send().await.map_err(|error| {
                let error = anyhow::Error::from(error);
                anyhow!(
                    "no server answers at {server} ({}); `snapserve serve` starts one",
                    error.root_cause()
                )
            })?;
            print_stream(response, printer).await
        })
        .await
    }

    /// The server and its keys. The keys in the file of settings go only to the server that the file is about.
    fn server(&self) -> Result<(String, Vec<String>)> {
        if let Some(host) = &self.host {
            return Ok((host.clone(), self.api_key.clone()));
        }
        let saved = file::read(None).map_err(anyhow::Error::msg)?;
        let host = if saved.https { format!("https://{}", saved.host) } else { saved.host };
        Ok((host, [self.api_key.clone(), saved.api_keys].concat()))
    }
}

async fn print_stream(mut response: Response, printer: &mut Printer) -> Result<()> {
    let status = response.status();
    if !status.is_success() {
        refuse_error(&response.json().await.unwrap_or_default())?;
        bail!("the server answered {status}");
    }
    let mut unread = Vec::new();
    while let Some(bytes) = response.chunk().await? {
        unread.extend(bytes);
        while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
            let line: Vec<u8> = unread.drain(..=end).collect();
            if let Some(data) = line.strip_prefix(b"data: ")
                && print_chunk(&serde_json::from_slice(data)?, printer)?
            {
                return Ok(());
            }
        }
    }
    bail!("the stream ended before the reply did")
}

/// Gives whether the chunk was the reply's last.
fn print_chunk(chunk: &Value, printer: &mut Printer) -> Result<bool> {
    refuse_error(chunk)?;
    for warning in chunk["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        printer.warning(warning);
    }
    let choice = &chunk["choices"][0];
    printer.reasoning(choice["delta"]["reasoning_content"].as_str().unwrap_or_default());
    printer.content(choice["delta"]["content"].as_str().unwrap_or_default())?;
    let Some(reason) = choice["finish_reason"].as_str() else { return Ok(false) };
    let timing = |key: &str| chunk["timings"][key].as_f64().unwrap_or_default();
    printer.finish(Summary {
        is_cut_off: reason == "length",
        device: chunk["device"].as_str().unwrap_or_default(),
        tokens: timing("predicted_n") as usize,
        first_token_ms: timing("ttft_ms"),
        prefill_rate: timing("prompt_per_second"),
        decode_rate: timing("predicted_per_second"),
    })?;
    Ok(true)
}

fn refuse_error(body: &Value) -> Result<()> {
    match body["error"]["message"].as_str() {
        Some(message) => bail!("{message}"),
        None => Ok(()),
    }
}
