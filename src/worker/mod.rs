//! The child process: it fetches a model, prepares its prompts, runs its engine, or tries a device.

mod batcher;
mod channel;
mod generation;
mod probe;
mod runner;
mod sampler;
mod slots;
mod text;
mod turn;

use std::{path::Path, process::ExitCode, time::Instant};

use anyhow::Result;

use self::{channel::Channel, runner::Runner, turn::Turns};
use crate::{
    chat::Prompter,
    engine::Opened,
    protocol::{Assignment, EngineSpec, Message, Sizing},
    store::{Source, Store},
};

/// Runs a child of the server, until its work is done or the server is gone.
///
/// Call it before anything is printed: standard input and output are the pipes to the server.
pub fn run_worker() -> ExitCode {
    let outcome =
        Channel::open().map_err(anyhow::Error::from).and_then(|mut channel| match channel.receive()? {
            Assignment::Fetch { data_dir, model, chipset } => fetch(&mut channel, &data_dir, &model, chipset),
            Assignment::ProbeGenie => Ok(channel.answer(Ok::<_, String>(probe::genie()))?),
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

fn fetch(channel: &mut Channel, data_dir: &Path, model: &str, chipset: Option<String>) -> Result<()> {
    let store = Store::new(data_dir);
    let fetched = Source::parse(model).and_then(|source| store.fetch(&source, chipset.as_deref()));
    Ok(channel.answer(fetched.map(|model| model.path))?)
}

fn prepare(channel: &mut Channel, path: &Path, sizing: Sizing) -> Result<()> {
    let Some(model) = channel.or_refuse(Opened::to_prepare(path))? else { return Ok(()) };
    channel.answer(model.inspect(sizing))?;
    let prompter = Prompter::new(model.model());
    loop {
        let messages: Vec<Message> = channel.receive()?;
        channel.answer(prompter.prompt(messages))?;
    }
}

fn generate(channel: &mut Channel, spec: &EngineSpec) -> Result<()> {
    let Some(model) = channel.or_refuse(Opened::to_generate(&spec.path))? else { return Ok(()) };
    let Some(engine) = channel.or_refuse(model.engine(spec))? else { return Ok(()) };
    let turns = Turns::open(&spec.turn_dir)?;
    let mut runner = Runner::new(engine);
    channel.answer(Ok::<_, String>(()))?;
    loop {
        if runner.is_idle() {
            runner.handle(channel.receive()?);
        }
        let _turn = turns.take()?;
        while let Some(command) = channel.try_receive()? {
            runner.handle(command);
        }
        let (step, started) = runner.plan(Instant::now());
        // Sent before the step, so that the server knows whose work it was if it kills the process.
        channel.report(started)?;
        channel.report(runner.run(step, Instant::now)?)?;
    }
}
