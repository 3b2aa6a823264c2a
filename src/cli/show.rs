//! `snapserve show`.

use std::io::{self, Write};

use anyhow::Result;
use bytesize::ByteSize;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{
    format::Format,
    remote::{Key, Remote, RemoteFlags, text},
};

#[derive(clap::Args)]
pub(super) struct Show {
    /// A model that the server lists
    model: String,
    /// Print only its chat template
    #[arg(long)]
    template: bool,
    /// The form of the output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    #[command(flatten)]
    server: RemoteFlags,
}

impl Show {
    pub(super) async fn run(self) -> Result<()> {
        let server = Remote::new(&self.server, Key::User)?;
        let name = utf8_percent_encode(&self.model, NON_ALPHANUMERIC);
        let model = server.get(&format!("/v1/models/{name}")).await?;
        let props = server.get(&format!("/props?model={name}")).await?;
        let mut out = io::stdout();
        if self.template {
            return Ok(write!(out, "{}", text(&props["chat_template"]))?);
        }
        let shown: Value = server.post("/api/show", &json!({"model": self.model})).await?.json().await?;
        let adapters = server.get(&format!("/lora-adapters?model={name}")).await?;
        let settings = &props["default_generation_settings"];
        let mut facts = json!({
            "model": model["id"],
            "architecture": shown["details"]["family"],
            "quantisation": props["model_ftype"],
            "size": model["size_bytes"],
            "runtime": model["runtime"],
            "context": settings["n_ctx"],
            "capabilities": shown["capabilities"],
            "adapters": Value::from_iter(adapters.as_array().into_iter().flatten().map(|own| own["name"].clone())),
        });
        for key in ["temperature", "top_k", "top_p", "min_p", "repeat_penalty"] {
            facts[key] = settings["params"][key].clone();
        }
        if let Format::Json = self.format {
            return Ok(writeln!(out, "{facts:#}")?);
        }
        facts["size"] = ByteSize(facts["size"].as_u64().unwrap_or_default()).to_string().into();
        for (key, value) in facts.as_object().into_iter().flatten() {
            let value = plain(value);
            if !value.is_empty() {
                writeln!(out, "{key:16}{value}")?;
            }
        }
        Ok(())
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Array(items) => Vec::from_iter(items.iter().map(plain)).join(", "),
        // The server keeps these as 32-bit numbers, whose further digits mean nothing.
        Value::Number(number) if number.is_f64() => (number.as_f64().unwrap_or_default() as f32).to_string(),
        Value::Number(number) => number.to_string(),
        other => text(other).into(),
    }
}
