//! Runs a model inside another program, with no HTTP, and prints its answer to one question as it comes.
//!
//! `cargo run --release --example embed -- ibm-granite/granite-4.0-350m:Q8_0`

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use snapserve::{Config, GenerateRequest, Message, Part, ReplyEvent, Role, Service};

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
    let service = Service::new(config).await?;
    service.start().await?;

    let mut request =
        GenerateRequest::chat(vec![Message::text(Role::User, "What is the capital of France?")]);
    request.sampling.temperature = Some(0.0);
    request.max_tokens = Some(32);
    let mut reply = service.generate(request).await?;
    while let Some((_choice, event)) = reply.next().await? {
        if let ReplyEvent::Part(Part::Content(text), _) = event {
            print!("{text}");
            io::stdout().flush()?;
        }
    }
    println!();
    service.stop().await;
    Ok(())
}
