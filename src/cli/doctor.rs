//! `snapserve doctor`: tries every device, and prints a report in Markdown.

use std::{
    io::{self, Write},
    time::Duration,
};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use sysinfo::System;

use crate::{
    bench::{self, BenchError, Cell, Input},
    config::{EngineOptions, Options, StoreOptions},
    device::{self, Choice},
    pool::{Device, Pool, PoolError},
    protocol::Runtime,
    store::Store,
};

/// Pulled if no GGUF model is named or stored.
const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0";
const PROMPT: usize = 128;
const REPLY: usize = 16;

#[derive(clap::Args)]
pub(super) struct Doctor {
    /// The models to try [default: the smallest stored GGUF model, or else SmolLM2-135M, and the smallest bundle]
    #[arg(value_name = "MODEL")]
    named: Vec<String>,
    #[command(flatten)]
    engine: EngineOptions,
    #[command(flatten)]
    store: StoreOptions,
}

impl Doctor {
    pub(super) async fn run(self) -> Result<()> {
        let mut config =
            Options { store: self.store, engine: self.engine, ..Options::default() }.resolve()?;
        config.models =
            if self.named.is_empty() { smallest(&Store::new(&config.data_dir)) } else { self.named };
        let pool = Pool::new(config)?;
        let devices = pool.devices().await;

        let mut out = io::stdout();
        let build = if cfg!(feature = "dynamic") { "dynamic" } else { "static" };
        writeln!(out, "## snapserve {}, {build} build\n", env!("CARGO_PKG_VERSION"))?;
        let (system, kernel) = (System::long_os_version().unwrap_or_default(), System::kernel_long_version());
        let memory = ByteSize(device::total_memory());
        writeln!(out, "- System: {system} ({kernel}), {}, {memory} of memory", std::env::consts::ARCH)?;
        writeln!(out, "- {}\n", super::devices::chipset(&devices))?;
        writeln!(out, "| Device | Description | State |\n|---|---|---|")?;
        for device in &devices.data {
            let version = device.version.as_ref().map(|version| format!(", {version}")).unwrap_or_default();
            let state =
                device.complaint().map_or(format!("available{version}"), |why| format!("unavailable: {why}"));
            writeln!(out, "{}", row(&[&device.id, &device.description, &state]))?;
        }

        let mut failures = 0;
        for name in pool.fetch_named().await? {
            let file = pool.catalog().find(&name).await?;
            writeln!(out, "\n### {} ({})\n", escape(&name), ByteSize(file.size))?;
            writeln!(
                out,
                "| Device | Canary | Prefill, {PROMPT} tokens | Decode, {REPLY} tokens | Left to the CPU |"
            )?;
            writeln!(out, "|---|---|---|---|---|")?;
            for choice in choices(&devices.data, file.runtime()) {
                let cells = examine(&pool, &name, &choice).await.unwrap_or_else(|error| {
                    failures += 1;
                    [
                        format!("**failed**: {}", escape(&error.to_string())),
                        String::new(),
                        String::new(),
                        String::new(),
                    ]
                });
                writeln!(out, "| {choice} | {} |", cells.join(" | "))?;
            }
        }
        if failures > 0 {
            bail!("{failures} of the checks failed");
        }
        Ok(())
    }
}

fn smallest(store: &Store) -> Vec<String> {
    let stored = store.list();
    let of = |runtime| {
        let models = stored.iter().map(|stored| &stored.model).filter(|model| model.runtime() == runtime);
        models.min_by_key(|model| model.size).map(|model| model.id.clone())
    };
    [of(Runtime::LlamaCpp).unwrap_or_else(|| SMALL_MODEL.into())]
        .into_iter()
        .chain(of(Runtime::Qairt))
        .collect()
}

/// Each device of the runtime alone, then the ways to combine them.
fn choices(devices: &[Device], runtime: Runtime) -> Vec<String> {
    let usable = devices.iter().filter(|device| device.id.starts_with(runtime.name()));
    let mut choices: Vec<_> = usable
        .filter(|device| device.available || runtime == Runtime::Qairt)
        .map(|device| device.id.clone())
        .collect();
    let count = choices.len();
    choices.extend(
        [("hybrid", 3), ("split", 2)]
            .into_iter()
            .filter(|(_, least)| count >= *least)
            .map(|(choice, _)| choice.into()),
    );
    choices
}

async fn examine(pool: &Pool, model: &str, choice: &str) -> Result<[String; 4], BenchError> {
    let compute = Some(choice.parse().map_err(PoolError::Compute)?);
    let mut plan = pool.plan(model, Choice { compute, ..Choice::default() }).await?;
    plan.speculation = None;
    let context = plan.model.info.context;
    let n_gen = REPLY.min(context / 2);
    let n_prompt = PROMPT.min(context - n_gen);
    let cell = Cell {
        input: Input::Random(n_prompt),
        n_gen,
        repetitions: 1,
        cool_down: Duration::ZERO,
        ..Cell::default()
    };
    let (placement, runs) = bench::measure(pool, &plan, &cell, &cell.jobs(pool, &plan).await?, drop).await?;
    let check = pool.engines().await.swap_remove(placement.route.prefill).check;
    let canary = match &check {
        _ if placement.route.is_split() => format!("as above; ran as {}", placement.device),
        Some(check) => format!("passed, {:.1}% from the CPU", check.deviation * 100.0),
        None if plan.model.file.runtime() == Runtime::Qairt => "passed".into(),
        None => format!("the reference; llama.cpp {}", plan.model.info.llama_cpp_version),
    };
    let [prefill, decode] = [runs[0].prefill_tps, runs[0].decode_tps].map(|rate| format!("{rate:.1} tok/s"));
    Ok([canary, prefill, decode, escape(&check.map(|check| check.fallbacks.join(", ")).unwrap_or_default())])
}

fn row(cells: &[&str]) -> String {
    super::markdown::row(cells.iter().map(|cell| escape(cell)))
}

/// Keeps a driver's or a user's text within its cell, and the user's name out of a public report.
fn escape(text: &str) -> String {
    let home = dirs::home_dir().map(|home| home.display().to_string()).filter(|home| home.len() > 1);
    let text = home.map_or_else(|| text.into(), |home| text.replace(&home, "~"));
    super::markdown::escape(&text)
}
