//! The loop of an engine whose model generates text.
//!
//! The [`runner`] has the [`batcher`] plan a step, runs it on the decoder, and has each job's [`reply`]
//! sample a token. The [`parser`] then takes reasoning and tool calls out of the text. Only the step holds
//! the device. A job's constraint and its parser each have a [`helper`] thread, which no step waits long for.

mod batcher;
mod cache;
mod chooser;
mod constrained;
mod constraint;
mod helper;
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
use self::{
    cache::Archive, constrained::Language, constraint::ConstraintCompiler, parser::OutputParser,
    runner::Runner,
};
use super::{
    channel::Channel,
    engine::{Decoder, DeviceLock, LoadedModel},
};
use crate::shared::{
    ipc::{Command, EngineSpec, Report},
    job::Job,
};

/// After so long without a job, an engine copies what was reused for the disk. A client that is
/// quick with its next request does not wait for that.
const FLUSH_DELAY: Duration = Duration::from_secs(1);
/// While every job waits for another thread, the engine looks at them this often.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Meanwhile it tells the server this often that it has not hung, unless it waits for the device's work.
const HEARTBEAT: Duration = Duration::from_millis(250);

/// Runs the server's jobs, a step at a time, for as long as the server lives.
pub(super) fn serve(
    channel: &Channel,
    decoder: Box<dyn Decoder>,
    model: &'static LoadedModel,
    spec: &EngineSpec,
    lock: &DeviceLock,
) -> anyhow::Result<()> {
    let output = &channel.output;
    let heartbeat = || output.heartbeat();
    let archive = Archive::open(&*decoder, spec.cache_memory, spec.prefix_folder.clone())?;
    let compiler = Some(ConstraintCompiler::new(model.gguf()));
    let mut runner =
        Runner::new(decoder, Language { vocabulary: Box::new(model.vocabulary()), compiler }, archive);
    output.report(Report { cached: Some(runner.digests()), ..Report::default() })?;
    let mut parser = OutputParser::new(output.clone());
    let mut is_waiting = false;
    let mut reported = Instant::now();
    loop {
        let first = if runner.is_idle() && !parser.is_busy() {
            Some(rest(channel, &mut runner, lock)?)
        } else if is_waiting {
            channel.receive_within(POLL_INTERVAL)?
        } else {
            None
        };

        let guard = lock.acquire(&heartbeat)?;
        let commands = Vec::from_iter(first.into_iter().chain(channel.drain()?));
        let has_commands = !commands.is_empty();
        for command in commands {
            let command = command.of_kind(Job::into_generate)?;
            let is_flushed = matches!(command, Command::Flush);
            parser.observe(&command);
            runner.handle(command)?;
            output.report(Report { is_flushed, ..Report::default() })?;
        }
        let (mut step, started) = runner.plan(Instant::now)?;
        // This is sent before the step, so that the server knows whose work it was if it kills the process.
        output.report(started)?;
        is_waiting = step.is_empty();
        let mut report = guard.in_turns(|| true, || runner.compute(&mut step, || guard.clock()))?;
        drop(guard);

        runner.sample(step, &mut report, Instant::now)?;
        is_waiting &= report.events.is_empty();
        parser.divert(&mut report, Instant::now())?;
        let is_heartbeat_due = reported.elapsed() > HEARTBEAT && (runner.is_choosing() || parser.is_busy());
        // The server waits for a report after every command, even if that is empty.
        if !is_waiting || has_commands || is_heartbeat_due || !report.events.is_empty() {
            output.send(&report)?;
            reported = Instant::now();
        }
    }
}

/// Waits for a command, and uses the time.
fn rest(channel: &Channel, runner: &mut Runner<dyn Decoder>, lock: &DeviceLock) -> anyhow::Result<Command> {
    if let Some(command) = channel.receive_within(FLUSH_DELAY)? {
        return Ok(command);
    }
    let must_end = helper::has_strays();
    let output = &channel.output;
    let heartbeat = || output.heartbeat();
    let guard = lock.acquire(&heartbeat)?;
    runner.flush(must_end)?;
    drop(guard);
    // With no job here, the server's restart costs none.
    anyhow::ensure!(!must_end, "a grammar or a parser was still at work for a request that had ended");
    Ok(channel.receive()?)
}
