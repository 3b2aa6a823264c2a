//! Prints a streamed reply as it comes.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, anyhow, bail};
use axum::{body::Bytes, http::StatusCode};
use futures_util::{TryStreamExt, stream::BoxStream};
use serde_json::Value;

pub(in crate::cli) struct Reply {
    pub status: StatusCode,
    pub body: BoxStream<'static, Result<Bytes>>,
}

impl Reply {
    /// Gives the whole text. That alone goes to standard output.
    pub(super) async fn print(mut self) -> Result<String> {
        if !self.status.is_success() {
            let body = self.body.try_collect::<Vec<_>>().await?.concat();
            let error = error_in(&serde_json::from_slice(&body).unwrap_or_default());
            return Err(error.unwrap_or_else(|| anyhow!("the server answered {}", self.status)));
        }
        let (mut text, mut unread) = (String::new(), Vec::new());
        while let Some(bytes) = self.body.try_next().await? {
            unread.extend(bytes);
            while let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = unread.drain(..=end).collect();
                let Some(data) = line.strip_prefix(b"data: ") else { continue };
                let chunk: Value = serde_json::from_slice(data)?;
                error_in(&chunk).map_or(Ok(()), Err)?;
                for warning in chunk["warnings"].as_array().into_iter().flatten().filter_map(Value::as_str) {
                    eprintln!("warning: {warning}");
                }
                let choice = &chunk["choices"][0];
                eprint!("{}", choice["delta"]["reasoning_content"].as_str().unwrap_or_default());
                let delta = choice["delta"]["content"].as_str().unwrap_or_default();
                text += delta;
                write!(io::stdout(), "{delta}")?;
                io::stdout().flush()?;
                if let Some(reason) = choice["finish_reason"].as_str() {
                    writeln!(io::stdout())?;
                    print_summary(reason, &chunk);
                    return Ok(text);
                }
            }
        }
        bail!("the stream ended before the reply did")
    }
}

fn error_in(body: &Value) -> Option<anyhow::Error> {
    body["error"]["message"].as_str().map(|message| anyhow!("{message}"))
}

fn print_summary(reason: &str, chunk: &Value) {
    if reason == "length" {
        eprintln!("[cut off by the token limit]");
    }
    if io::stderr().is_terminal() {
        let [tokens, first, prefill, decode] =
            ["predicted_n", "ttft_ms", "prompt_per_second", "predicted_per_second"]
                .map(|key| chunk["timings"][key].as_f64().unwrap_or_default());
        let device = chunk["device"].as_str().unwrap_or_default();
        eprintln!(
            "[{tokens} tokens on {device}, the first in {first:.0} ms; prefill {prefill:.1} tok/s, decode {decode:.1} tok/s]"
        );
    }
}
