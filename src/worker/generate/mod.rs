//! The loop of an engine whose model generates text.
//!
//! The [`runner`] has the [`batcher`] plan a step, runs it on the decoder, and has each job's [`reply`]
//! sample a token. The [`parser`] then takes reasoning and tool calls out of the text, on its own thread.

mod batcher;
mod cache;
mod constraint;
mod output;
mod pace;
mod parser;
mod reply;
mod runner;
mod sampler;
mod speculation;
pub(crate) mod text;

use std::time::{Duration, Instant};

pub(super) use self::cache::seal_plain_files;
use self::{cache::Archive, constraint::ConstraintCompiler, parser::OutputParser, runner::Runner};
use super::{
    channel::Channel,
    engine::{Decoder, DeviceLock},
    llama::GgufModel,
};
use crate::shared::{
    ipc::{Command, EngineSpec, Report},
    job::Job,
};

/// After so long without a job, an engine copies what was reused for the disk. A client that is
/// quick with its next request does not wait for that.
const FLUSH_DELAY: Duration = Duration::from_secs(1);

/// Runs the server's jobs, a step at a time, for as long as the server lives.
pub(super) fn serve(
    channel: &Channel,
    decoder: Box<dyn Decoder>,
    model: &'static GgufModel,
    spec: &EngineSpec,
    lock: &DeviceLock,
) -> anyhow::Result<()> {
    let output = &channel.output;
    let media_lock = DeviceLock::open(&spec.lock_dir, &units_with_projector(spec))?;
    let archive = Archive::open(&*decoder, spec.cache_memory, spec.prefix_folder.clone())?;
    let mut runner = Runner::new(decoder, Some(ConstraintCompiler::new(model)), archive);
    output.report(Report { cached: Some(runner.digests()), ..Report::default() })?;
    let mut parser = OutputParser::start(output.clone())?;
    loop {
        let mut first: Option<Command> = None;
        if runner.is_idle() {
            first = Some(channel.receive_after(FLUSH_DELAY, || runner.flush(false))?);
        }
        let mut _guard = lock.acquire(|| output.heartbeat())?;
        for command in first.into_iter().chain(channel.drain()?) {
            let command = command.of_kind(Job::into_generate)?;
            let is_flushed = matches!(command, Command::Flush);
            parser.observe(&command);
            runner.handle(command);
            output.report(Report { is_flushed, ..Report::default() })?;
        }
        let (step, started) = runner.plan(Instant::now);
        // This is sent before the step, so that the server knows whose work it was if it kills the process.
        output.report(started)?;
        if step.span.is_some() {
            drop(_guard);
            _guard = media_lock.acquire(|| output.heartbeat())?;
        }
        let mut report = runner.run(step, Instant::now)?;
        parser.divert(&mut report);
        // Even an empty report is sent: the server waits for one after every command.
        output.send(&report)?;
    }
}

/// The hardware that a step keeps busy if it encodes an image or a sound, sorted.
fn units_with_projector(spec: &EngineSpec) -> Vec<String> {
    let mut units = [spec.units(), spec.encoder.units()].concat();
    units.sort();
    units.dedup();
    units
}
