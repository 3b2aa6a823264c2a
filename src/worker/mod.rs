//! The child process: it fetches a model, prepares its prompts, runs its engine, or tries a device.

mod batcher;
mod calibration;
mod channel;
mod generation;
mod guidance;
mod probe;
mod reading;
mod runner;
mod sampler;
mod slots;
mod text;
mod turn;

use std::{path::Path, process::ExitCode, time::Instant};

use anyhow::Result;

use self::{channel::Channel, guidance::Guides, reading::Reading, runner::Runner, turn::Turns};
use crate::{
    chat::Prompter,
    engine::{self, Opened},
    protocol::{Assignment, EngineSpec, Lane, Loaded, Sizing, Target},
    store::{Source, Store},
};

/// Runs a child of the server, until its work is done or the server is gone.
///
/// Call it before anything is printed: standard input and output are the pipes to the server.
pub fn run_worker() -> ExitCode {
    let outcome =
        Channel::open().map_err(anyhow::Error::from).and_then(|mut channel| match channel.receive()? {
            Assignment::Fetch { data_dir, model, target } => fetch(&mut channel, &data_dir, &model, &target),
            Assignment::ProbeGenie => Ok(channel.answer(Ok::<_, String>(probe::genie()))?),
            Assignment::ProbeBackend { backend, hexagon } => {
                Ok(channel.answer(Ok::<_, String>(probe::backend(&backend, hexagon)))?)
            }
            Assignment::Prepare { path, sizing } => prepare(&mut channel, &path, sizing),
            Assignment::Generate(spec) => generate(&mut channel, &spec),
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
    let fetched = Source::parse(model).and_then(|source| store.fetch(&source, target));
    Ok(channel.answer(fetched.map(|model| model.path))?)
}

fn prepare(channel: &mut Channel, path: &Path, sizing: Sizing) -> Result<()> {
    let Some(model) = channel.or_refuse(Opened::to_prepare(path))? else { return Ok(()) };
    channel.answer(model.inspect(sizing))?;
    let prompter = Prompter::new(model.model());
    loop {
        let chat = channel.receive()?;
        channel.answer(Ok::<_, String>(prompter.prompt(&chat)))?;
    }
}

fn generate(channel: &mut Channel, spec: &EngineSpec) -> Result<()> {
    let began = Instant::now();
    let mut reference = None;
    if !spec.lane.is_cpu() {
        let cpu = Turns::open(&spec.turn_dir, &Lane::default().units())?;
        let _turn = cpu.take()?;
        let Some(canary) = channel.or_refuse(engine::reference(spec))? else { return Ok(()) };
        reference = Some(canary);
    }
    let Some(model) = channel.or_refuse(Opened::to_generate(spec))? else { return Ok(()) };
    // Grammars refer to its vocabulary, and the process ends with it anyway.
    let model = &*Box::leak(Box::new(model));
    let Some((mut engine, check)) = channel.or_refuse(model.engine(spec, reference))? else { return Ok(()) };
    let mut loaded = Loaded { time: began.elapsed(), costs: None, check };
    let turns = Turns::open(&spec.turn_dir, &spec.units())?;
    if spec.calibrate {
        let _turn = turns.take()?;
        loaded.costs = Some(calibration::measure(&mut *engine, &model.sample_text())?);
    }
    channel.answer(Ok::<_, String>(loaded))?;

    let mut runner = Runner::new(engine, Some(Guides::new(model.model())));
    let mut reading = Reading::start(channel.output.clone())?;
    loop {
        let mut next = runner.is_idle().then(|| channel.receive()).transpose()?;
        let _turn = turns.take()?;
        while let Some(command) =
            next.take().map_or_else(|| channel.try_receive(), |command| Ok(Some(command)))?
        {
            reading.observe(&command);
            runner.handle(command);
        }
        let (step, started) = runner.plan(Instant::now());
        // Sent before the step, so that the server knows whose work it was if it kills the process.
        channel.output.report(started)?;
        let mut report = runner.run(step, Instant::now)?;
        reading.divert(&mut report);
        channel.output.report(report)?;
    }
}
