//! `snapserve doctor`: tries every device, and prints a report in Markdown.

use std::io::{self, Write};

use anyhow::{Result, bail};
use bytesize::ByteSize;
use sysinfo::System;

use crate::{
    host::{
        service::{
            Service,
            bench::{TRIAL_PROMPT, TRIAL_REPLY, Trial},
        },
        supervisor::Device,
    },
    shared::{
        config::{Flags, TakesSettings, group},
        device::{self, Class, Heat, Module, Runtime, remedy},
        store::{Kind, Store},
    },
};

/// Pulled if no GGUF model is named or stored.
const SMALL_MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct:Q8_0";

#[derive(clap::Args)]
pub(super) struct Doctor {
    /// The models to try [default: the smallest stored GGUF model, or else SmolLM2-135M, and the smallest bundle]
    #[arg(value_name = "MODEL")]
    named: Vec<String>,
    #[command(flatten)]
    settings: Flags<Self>,
}

impl TakesSettings for Doctor {
    const SETTINGS: &[&str] = group::ENGINE;
}

impl Doctor {
    pub(super) async fn run(self) -> Result<()> {
        let mut config = self.settings.resolve()?;
        config.models =
            if self.named.is_empty() { smallest(&Store::new(&config.data_dir)) } else { self.named };
        let service = Service::new(config).await?;
        let devices = service.devices().await;

        let mut out = io::stdout();
        let build = if cfg!(feature = "dynamic") { "dynamic" } else { "static" };
        writeln!(out, "## snapserve {}, {build} build\n", env!("CARGO_PKG_VERSION"))?;
        let system = System::long_os_version().unwrap_or_default();
        let kernel = System::kernel_long_version();
        let memory = ByteSize(device::total_memory());
        writeln!(out, "- System: {system} ({kernel}), {}, {memory} of memory", std::env::consts::ARCH)?;
        writeln!(out, "- {}", super::devices::chipset(&devices))?;
        let cpu_code = service.cpu_code().await.map_or_else(|cause| cause, |features| features.join(" "));
        writeln!(out, "- llama.cpp's CPU code: {}", escape(&cpu_code))?;
        writeln!(out, "- Heat: {}\n", escape(&describe_heat(&service.sensors.heat().await)))?;
        writeln!(out, "| Device | Description | State |\n|---|---|---|")?;
        for device in &devices.data {
            let version = device.version.as_ref().map(|version| format!(", {version}")).unwrap_or_default();
            let state =
                device.complaint().map_or(format!("available{version}"), |why| format!("unavailable: {why}"));
            writeln!(out, "{}", row(&[&device.id, &device.description, &state]))?;
        }

        let mut failures = 0;
        writeln!(out, "\n### Our CPU kernels: their time, and their speed over ggml's\n")?;
        match service.kernel_table().await {
            Ok(table) => write!(out, "{table}")?,
            Err(cause) => {
                failures += 1;
                writeln!(out, "**failed**: {}", escape(&cause))?;
            }
        }
        for name in service.registry.catalog.fetch_named().await? {
            let file = service.registry.catalog.find(&name).await?;
            writeln!(out, "\n### {} ({})\n", escape(&name), ByteSize(file.size))?;
            writeln!(
                out,
                "| Device | Canary | Prefill, {TRIAL_PROMPT} tokens | Decode, {TRIAL_REPLY} tokens | Left to the CPU |"
            )?;
            writeln!(out, "|---|---|---|---|---|")?;
            for choice in choices(&devices.data, file.runtime()) {
                let cells = service.trial(&name, &choice).await.map(describe).unwrap_or_else(|error| {
                    failures += 1;
                    let cause = error.to_string();
                    // The error of a device that is not available already ends with its remedy.
                    let advice = match remedy_for(&choice).filter(|remedy| !cause.contains(remedy)) {
                        Some(remedy) => format!("{}. {remedy}", cause.trim_end_matches('.')),
                        None => cause,
                    };
                    [format!("**failed**: {}", escape(&advice)), String::new(), String::new(), String::new()]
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
    let mut stored = store.list();
    stored.retain(|stored| Kind::of(&stored.model).is_none_or(|kind| kind == Kind::Generator));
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
    // With one device of its class, `hybrid` is that device.
    let of_class = |class: Class| devices.iter().filter(move |device| device.class == class.name());
    let sessions = of_class(Class::Npu).filter(|device| choices.contains(&device.id)).count();
    let gpus = of_class(Class::Gpu).filter(|device| choices.contains(&device.id)).count();
    if sessions >= 2 || (sessions == 0 && gpus >= 2) {
        choices.push("hybrid".into());
    }
    if count >= 2 {
        choices.push("split".into());
    }
    choices
}

/// What to install when a trial fails on a device that was found.
fn remedy_for(choice: &str) -> Option<&'static str> {
    let (runtime, unit) = choice.split_once(':')?;
    if runtime == Runtime::Qairt.name() {
        return Some(remedy::for_genie());
    }
    Module::of_device(unit).map(remedy::for_driver)
}

fn describe_heat(heat: &Heat) -> String {
    let Some(zone) = heat.zones.last() else { return "no sensor can be read".into() };
    let warning = if heat.is_hot() { "; the machine is hot, so the speeds below may be low" } else { "" };
    format!("the hottest sensor is {}, at {:.0} °C{warning}", zone.name, zone.celsius)
}

/// The cells of a trial's row.
fn describe(trial: Trial) -> [String; 4] {
    let canary = match (&trial.split, &trial.check, &trial.llama_cpp_version) {
        (Some(devices), ..) => format!("as above; ran as {devices}"),
        (_, Some(check), _) => format!("passed, {:.1}% from the CPU", check.deviation * 100.0),
        (_, _, Some(version)) => format!("the reference; llama.cpp {version}"),
        _ => "passed".into(),
    };
    let [prefill, decode] = [trial.prefill_tps, trial.decode_tps].map(|rate| format!("{rate:.1} tok/s"));
    let fallbacks = trial.check.map(|check| check.fallbacks.join(", ")).unwrap_or_default();
    [canary, prefill, decode, escape(&fallbacks)]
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
