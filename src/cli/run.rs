//! `snapserve run`: a terminal chat through a running server's chat route.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    remote::{Key, Remote, RemoteFlags},
    terminal::{self, ChatOptions, Printer, Summary},
};

#[derive(clap::Args)]
pub(super) struct Run {
    /// A model that the server lists [default: the one that it was started with]
    model: Option<String>,
    #[command(flatten)]
    server: RemoteFlags,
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
        let server = Remote::new(&self.server, Key::User)?;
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
            server.stream("/v1/chat/completions", &body, |chunk| print_chunk(chunk, printer)).await
        })
        .await
    }
}

/// Gives whether the chunk was the reply's last.
fn print_chunk(chunk: &Value, printer: &mut Printer) -> Result<bool> {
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
