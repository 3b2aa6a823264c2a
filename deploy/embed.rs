//! Runs a snapserve server inside another program, asks it one question and stops it.
//!
//! `cargo run --release --example embed -- ibm-granite/granite-4.0-350m:Q8_0`

use std::{process::ExitCode, time::Duration};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use snapserve::{Config, Server};

fn main() -> Result<ExitCode> {
    let argument = std::env::args().nth(1).context("name a model")?;
    // Models run in child processes, which are this program again.
    if argument == "worker" {
        return Ok(snapserve::run_worker());
    }
    tokio::runtime::Runtime::new()?.block_on(run(argument))?;
    Ok(ExitCode::SUCCESS)
}

async fn run(model: String) -> Result<()> {
    let mut config = Config::default();
    config.models = vec![model];
    config.host = "127.0.0.1:0".into();
    let server = Server::bind(config).await?;

    let (url, mut answer) = (format!("http://{}", server.address()), Ok(String::new()));
    server.run_until(async { answer = ask(&url, "What is the capital of France?").await }).await?;
    println!("{}", answer?);
    Ok(())
}

async fn ask(url: &str, question: &str) -> Result<String> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    while !client.get(format!("{url}/ready")).send().await?.status().is_success() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let chat =
        json!({"messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 32});
    let response = client.post(format!("{url}/v1/chat/completions")).json(&chat).send().await?;
    let reply: Value = response.error_for_status()?.json().await?;
    Ok(reply["choices"][0]["message"]["content"].as_str().unwrap_or_default().into())
}
