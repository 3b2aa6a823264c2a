//! The command line: one file a command.

pub(crate) mod bench;
mod clean;
mod completions;
mod config;
mod devices;
mod doctor;
mod format;
mod infer;
mod list;
mod load;
mod logs;
mod markdown;
mod parent;
mod ps;
mod pull;
#[cfg(test)]
mod reference;
mod remote;
mod rm;
mod run;
mod serve;
mod show;
mod stdio;
mod stop;
mod terminal;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{Arg, CommandFactory, FromArgMatches, Parser};

/// An on-device inference server with the OpenAI API
#[derive(Parser)]
#[command(name = "snapserve", version)]
enum Command {
    /// Serve the OpenAI API
    Serve(Box<serve::Serve>),
    /// Download or import models
    Pull(pull::Pull),
    /// List the stored models, or those that a hub has
    #[command(visible_alias = "ls")]
    List(list::List),
    /// Remove stored models
    #[command(visible_alias = "remove")]
    Rm(rm::Rm),
    /// Remove all stored models
    Clean(clean::Clean),
    /// Show or change the settings that every command starts from
    Config(config::Config),
    /// Chat in the terminal, without a server
    Infer(Box<infer::Infer>),
    /// Chat in the terminal, through a running server
    Run(run::Run),
    /// List the models that a running server has loaded
    Ps(ps::Ps),
    /// Describe a model of a running server
    Show(show::Show),
    /// Have a running server load a model, or pin it
    Load(load::Load),
    /// Have a running server unload models
    Stop(stop::Stop),
    /// Measure prefill and decode, as geniex-bench does
    Bench(Box<bench::Bench>),
    /// List the devices, and what an unavailable one lacks
    Devices(devices::Devices),
    /// Try every device, and print a report for a bug tracker
    Doctor(doctor::Doctor),
    /// Print a shell's completion script
    Completions(completions::Completions),
    #[command(hide = true)]
    Stdio(Box<stdio::Stdio>),
    #[command(hide = true)]
    Worker,
}

/// Runs the command line that the process was started with.
pub fn main() -> ExitCode {
    let parser = Command::command().mut_subcommands(|command| command.mut_args(without_empty_variable));
    let matches = parser.get_matches_from(bench::spell_out(std::env::args_os()));
    let command = Command::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let mut logs_json = false;
    match command {
        Command::Serve(_) | Command::Stdio(_) => {}
        Command::Infer(_) | Command::Doctor(_) | Command::Bench(_) => logs::init("warn", false),
        Command::Worker => {
            logs::init("info", std::env::var("SNAPSERVE_LOG_FORMAT").is_ok_and(|name| name == "json"))
        }
        _ => logs::init("info", false),
    }
    let outcome = match command {
        Command::Serve(serve) => block_on(serve.run(&mut logs_json)),
        Command::Stdio(stdio) => block_on(stdio.run(&mut logs_json)),
        Command::Bench(bench) => block_on(bench.run()),
        Command::Pull(pull) if pull.is_remote() => block_on(pull.run_on_server()),
        Command::Pull(pull) => pull.run(),
        Command::List(list) => list.run(),
        Command::Rm(rm) if rm.is_remote() => block_on(rm.run_on_server()),
        Command::Rm(rm) => rm.run(),
        Command::Clean(clean) => clean.run(),
        Command::Config(config) => config.run(),
        Command::Infer(infer) => block_on(infer.run()),
        Command::Run(run) => block_on(run.run()),
        Command::Ps(ps) => block_on(ps.run()),
        Command::Show(show) => block_on(show.run()),
        Command::Load(load) => block_on(load.run()),
        Command::Stop(stop) => block_on(stop.run()),
        Command::Devices(devices) => block_on(devices.run()),
        Command::Doctor(doctor) => block_on(doctor.run()),
        Command::Completions(completions) => completions.run(Command::command()),
        Command::Worker => return crate::worker::run_worker(),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has what it wanted, as with `| head`.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) if logs_json => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

/// An empty variable counts as unset, as Compose and systemd leave many so. An empty key must be an error, or a
/// secret that failed to arrive would leave the server open.
fn without_empty_variable(arg: Arg) -> Arg {
    let is_empty = arg.get_env().and_then(std::env::var_os).is_some_and(|value| value.is_empty());
    if is_empty && !arg.get_id().as_str().ends_with("_key") { arg.env(None) } else { arg }
}

/// One thread is plenty for moving tokens about, and leaves the cores to the engines.
fn block_on(task: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(task)
}
