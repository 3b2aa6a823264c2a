//! The child process: it fetches a model, prepares its prompts, runs its engine, or tries a device.

mod bandwidth;
mod batcher;
mod cache;
mod calibration;
mod channel;
mod chat;
mod embedder;
mod engine;
mod fetch;
mod generation;
mod genie;
mod guidance;
mod llama;
mod media;
mod output;
mod pace;
mod probe;
mod reading;
mod runner;
mod sampler;
mod speculation;
mod text;
mod tuning;
mod turn;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;

pub use self::{bandwidth::memory_bandwidth, engine::kernel_table};
use self::{
    cache::Archive, channel::Channel, embedder::Embedder, guidance::Guides, reading::Reading, runner::Runner,
    turn::Turns,
};
use self::{
    chat::Prompter,
    engine::{Engine, Opened},
};
pub(crate) use self::{
    fetch::{amend, model as fetch_model},
    probe::installation,
};
use crate::shared::{
    config::WorkerSettings,
    device::{Lane, Runtime, Setup, Target},
    ipc::{Assignment, Command, EngineSpec, Loaded, Report},
    job::PromptInput,
    store::{self, Source, Store},
};

/// After so long without a job, an engine copies what was reused for the disk. A client that is
/// quick with its next request does not wait for that.
const LULL: Duration = Duration::from_secs(1);

/// Runs a child of the server, until its work is done or the server is gone.
///
/// Call it before anything is printed: standard input and output are the pipes to the server.
pub fn run_worker() -> ExitCode {
    let outcome =
        Channel::open().map_err(anyhow::Error::from).and_then(|mut channel| match channel.receive()? {
            Assignment::Fetch { data_dir, model, target } => fetch(&mut channel, &data_dir, &model, &target),
            Assignment::Amend { data_dir, path } => {
                Ok(channel.answer(fetch::amend(&Store::new(&data_dir), &path))?)
            }
            Assignment::SealPrefixes { data_dir, models } => {
                Ok(channel.answer(Ok::<_, String>(cache::seal_plain_files(&data_dir, &models)))?)
            }
            Assignment::Describe => Ok(channel.answer(Ok::<_, String>(probe::installation()))?),
            Assignment::ProbeGenie => Ok(channel.answer(Ok::<_, String>(probe::genie()))?),
            Assignment::ProbeBackend { backend, hexagon } => {
                Ok(channel.answer(Ok::<_, String>(probe::backend(&backend, hexagon)))?)
            }
            Assignment::ProbeMemory => Ok(channel.answer(Ok::<_, String>(memory_bandwidth()))?),
            Assignment::Prepare { path, projector, settings } => {
                prepare(&mut channel, &path, projector, &settings)
            }
            Assignment::Pair { path, draft, kind, settings } => {
                Ok(channel.answer(engine::pair(&path, draft.as_deref(), kind, &settings))?)
            }
            Assignment::Engine(spec) => generate(&mut channel, &spec),
        });
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The server gives a child's last line as the cause of its end.
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn fetch(channel: &mut Channel, data_dir: &Path, model: &str, target: &Target) -> Result<()> {
    let store = Store::new(data_dir);
    let fetched = Source::parse(model).and_then(|source| fetch::model(&store, &source, target));
    Ok(channel.answer(fetched.map(|model| model.path))?)
}

fn prepare(
    channel: &mut Channel,
    path: &Path,
    projector: Option<PathBuf>,
    settings: &WorkerSettings,
) -> Result<()> {
    let projector = projector.or_else(|| store::projector_of(path));
    let Some(model) = channel.or_refuse(Opened::to_prepare(path))? else { return Ok(()) };
    let Some(info) = channel.or_refuse(model.inspect(projector.as_deref(), settings))? else {
        return Ok(());
    };
    let prompter = Prompter::new(model.model(), info.projection.clone());
    channel.answer(Ok::<_, String>(info))?;
    loop {
        let drafts: Vec<PromptInput> = channel.receive()?;
        let prompts: Result<Vec<_>, _> = drafts.into_iter().map(|draft| prompter.prompt(draft)).collect();
        channel.answer(Ok::<_, String>(prompts))?;
    }
}

fn generate(channel: &mut Channel, spec: &EngineSpec) -> Result<()> {
    let began = Instant::now();
    let mut reference = None;
    if !spec.lane.is_cpu() {
        let cpu = Turns::open(&spec.lock_dir, &Lane::default().units())?;
        let _turn = cpu.take(|| {})?;
        let Some(canary) = channel.or_refuse(engine::reference(spec))? else { return Ok(()) };
        reference = Some(canary);
    }
    let kernels = match spec.runtime {
        Runtime::LlamaCpp => engine::select_kernels(&spec.settings.kernels, spec.settings.cache_type),
        Runtime::Qairt => Ok(Vec::new()),
    };
    let Some(kernels) = channel.or_refuse(kernels)? else { return Ok(()) };
    let Some(model) = channel.or_refuse(Opened::to_generate(spec))? else { return Ok(()) };
    // Grammars refer to its vocabulary, and the process ends with it anyway.
    let model = &*Box::leak(Box::new(model));
    let Some((mut engine, check)) = channel.or_refuse(model.engine(spec, reference))? else { return Ok(()) };
    let mut loaded =
        Loaded { time: began.elapsed(), costs: None, check, setup: Setup { kernels, tuning: None } };
    let turns = Turns::open(&spec.lock_dir, &spec.units())?;
    if let Some(file) = &spec.tuning_file {
        let _turn = turns.take(|| {})?;
        loaded.setup.tuning = Some(tuning::tune(&mut *engine, spec, file, &model.sample_text())?);
    }
    if spec.calibrate {
        let _turn = turns.take(|| {})?;
        loaded.costs = Some(calibration::measure(&mut *engine, &model.sample_text())?);
    }
    channel.answer(Ok::<_, String>(loaded))?;

    if model.pooling().is_some() {
        return embed(channel, engine, &turns);
    }
    let mut units = [spec.units(), spec.encoder.units()].concat();
    units.sort();
    units.dedup();
    let with_encoder = Turns::open(&spec.lock_dir, &units)?;
    let archive = Archive::open(&*engine, spec.cache_memory, spec.prefix_folder.clone())?;
    let mut runner = Runner::new(engine, Some(Guides::new(model.model())), archive);
    channel.output.report(Report { cached: Some(runner.digests()), ..Report::default() })?;
    let output = &channel.output;
    let mut reading = Reading::start(output.clone())?;
    loop {
        let first =
            runner.is_idle().then(|| channel.receive_after(LULL, || runner.flush(false))).transpose()?;
        let mut _turn = turns.take(|| output.beat())?;
        for command in first.into_iter().chain(channel.drain()?) {
            let is_flushed = matches!(command, Command::Flush);
            reading.observe(&command);
            runner.handle(command);
            output.report(Report { is_flushed, ..Report::default() })?;
        }
        let (step, started) = runner.plan(Instant::now);
        // Sent before the step, so that the server knows whose work it was if it kills the process.
        output.report(started)?;
        if step.span.is_some() {
            drop(_turn);
            _turn = with_encoder.take(|| output.beat())?;
        }
        let mut report = runner.run(step, Instant::now)?;
        reading.divert(&mut report);
        // Even an empty one: the server waits for a report after every command.
        output.send(&report)?;
    }
}

fn embed(channel: &Channel, mut engine: Box<dyn Engine>, turns: &Turns) -> Result<()> {
    let (mut embedder, output) = (Embedder::new(engine.limits()), &channel.output);
    loop {
        let first = embedder.is_idle().then(|| channel.receive()).transpose()?;
        let _turn = turns.take(|| output.beat())?;
        first.into_iter().chain(channel.drain()?).for_each(|command| embedder.handle(command));
        let (step, started) = embedder.plan(Instant::now());
        output.report(started)?;
        output.send(&embedder.run(step, &mut *engine, Instant::now)?)?;
    }
}
