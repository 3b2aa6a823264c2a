//! `snapserve pull`.

use std::{
    io::{self, Write},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use indicatif::ProgressBar;
use serde_json::{Value, json};

use super::{
    format::Format,
    remote::{self, Key, Remote, RemoteFlags, text},
};
use crate::{
    host::api::PullStatus,
    shared::{
        config::{Flags, ModelSettings, TakesSettings, group},
        device::Target,
        store::{HubModel, LocalModel, Source, Store},
    },
    worker,
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(mut_arg("host", remote::only_as_a_flag))]
pub(super) struct Pull {
    /// org/repo[:QUANT] on Hugging Face, qualcomm/NAME on AI Hub, docker.io/ai/NAME[:TAG],
    /// modelscope.cn/org/repo[:QUANT], a hub's URL, FOLDER[:QUANT] or a bundle's zip
    #[arg(required = true, value_name = "MODEL")]
    models: Vec<String>,
    /// Store one model from the disk under this name
    #[arg(long, value_name = "ORG/REPO", conflicts_with = "host")]
    name: Option<String>,
    /// With json, the progress and the result are printed as lines of JSON
    #[arg(long, value_enum, default_value_t, ignore_case = true, conflicts_with = "host")]
    format: Format,
    #[command(flatten)]
    settings: Flags<Self>,
    #[command(flatten)]
    server: RemoteFlags,
}

impl TakesSettings for Pull {
    const SETTINGS: &[&str] = &[group::STORE, "compute", "rpc"];
}

impl Pull {
    pub(super) fn is_remote(&self) -> bool {
        self.server.host.is_some()
    }

    /// If this process is ended, the server's pull goes on.
    pub(super) async fn run_on_server(self) -> Result<()> {
        let server = Remote::new(&self.server, Key::Admin)?;
        for name in &self.models {
            let bar = worker::progress_bar();
            let body = json!({"model": name, "stream": true});
            server.stream("/v1/library/pull", &body, |event| show_progress(event, &bar)).await?;
        }
        Ok(())
    }

    pub(super) fn run(self) -> Result<()> {
        self.pull_all().inspect_err(|error| self.format.report_failure(error))
    }

    fn pull_all(&self) -> Result<()> {
        ensure!(self.name.is_none() || self.models.len() == 1, "--name is for one model");
        let settings = ModelSettings::new(self.settings.resolve()?).map_err(anyhow::Error::msg)?;
        let store = Store::new(&settings.server.data_dir);
        let installed = worker::installation().modules;
        for name in &self.models {
            let target = settings.of(name).target(&installed);
            let source = Source::parse(name)?;
            let model = match self.format {
                Format::Table => self.fetch(&store, &source, &target),
                Format::Json => printing_progress(name, || self.fetch(&store, &source, &target)),
            };
            let model = model.with_context(|| format!("cannot pull `{name}`"))?;
            if let Err(error) = worker::amend(&store, &model.path) {
                tracing::warn!("{} still lacks its own sampling defaults and end tokens: {error}", model.id);
            }
            let line = match self.format {
                Format::Table => format!("{} ({}) is at {}", model.id, ByteSize(model.size), model.path.display()),
                Format::Json => json!({"model": name, "status": "done", "id": model.id, "path": model.path.to_string_lossy()}).to_string(),
            };
            writeln!(io::stdout(), "{line}")?;
        }
        Ok(())
    }

    fn fetch(&self, store: &Store, source: &Source, target: &Target) -> Result<LocalModel> {
        let Some(name) = &self.name else { return Ok(worker::fetch_model(store, source, target)?) };
        let Source::Path { path, quant } = source else { bail!("--name is for a file or a folder") };
        let name = HubModel::parse(name)?;
        ensure!(name.quant.is_none(), "--name takes org/repo, with no :QUANT");
        Ok(worker::store_as(&store.local_store, (path, &name.repository), quant.as_deref(), target)?)
    }
}

/// Prints a line for each change of the progress, in the form of the library's route, while `fetch` runs.
fn printing_progress<T>(name: &str, fetch: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    let mut printed = worker::pull_progress();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(PROGRESS_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if let Some(progress) = worker::pull_progress().filter(|now| printed.as_ref() != Some(now)) {
                    _ = writeln!(io::stdout(), "{}", json!(PullStatus::new(name.into(), progress.clone())));
                    printed = Some(progress);
                }
            }
        });
        let _running = running;
        fetch()
    })
}

/// Gives whether the event was the last.
fn show_progress(event: &Value, bar: &ProgressBar) -> Result<bool> {
    if event["status"] == "done" {
        bar.finish_and_clear();
        writeln!(io::stdout(), "{} is stored on the server", text(&event["id"]))?;
        return Ok(true);
    }
    bar.set_message(event["file"].as_str().unwrap_or(text(&event["status"])).escape_debug().to_string());
    bar.set_length(event["total_bytes"].as_u64().unwrap_or_default());
    bar.set_position(event["completed_bytes"].as_u64().unwrap_or_default());
    Ok(false)
}
