//! The command line: one file a command.

mod devices;
mod doctor;
mod infer;
mod list;
mod pull;
mod rm;
mod run;
mod terminal;

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::Result;
use clap::Parser;
use tracing_subscriber::EnvFilter;

use crate::config::Options;

/// An on-device inference server with the OpenAI API
#[derive(Parser)]
#[command(name = "snapserve", version)]
enum Command {
    /// Serve the OpenAI API
    Serve(Options),
    /// Download or import models
    Pull(pull::Pull),
    /// List the stored models
    #[command(visible_alias = "ls")]
    List(list::List),
    /// Remove stored models
    #[command(visible_alias = "remove")]
    Rm(rm::Rm),
    /// Chat in the terminal, without a server
    Infer(infer::Infer),
    /// Chat in the terminal, through a running server
    Run(run::Run),
    /// List the devices, and what an unavailable one lacks
    Devices(devices::Devices),
    /// Try every device, and print a report for a bug tracker
    Doctor(doctor::Doctor),
    #[command(hide = true)]
    Worker,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
}

/// Runs the command line that the process was started with.
pub fn main() -> ExitCode {
    let command = Command::parse();
    init_logs(if matches!(command, Command::Infer(_) | Command::Doctor(_)) { "warn" } else { "info" });
    let outcome = match command {
        Command::Serve(options) => block_on(async { crate::serve(options.resolve()?).await }),
        Command::Pull(pull) => pull.run(),
        Command::List(list) => list.run(),
        Command::Rm(rm) => rm.run(),
        Command::Infer(infer) => block_on(infer.run()),
        Command::Run(run) => block_on(run.run()),
        Command::Devices(devices) => block_on(devices.run()),
        Command::Doctor(doctor) => block_on(doctor.run()),
        Command::Worker => return crate::run_worker(),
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
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn init_logs(default_level: &str) {
    let filter = EnvFilter::try_from_env("SNAPSERVE_LOG").unwrap_or_else(|_| EnvFilter::new(default_level));
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false);
    logs.with_ansi(io::stderr().is_terminal()).with_writer(io::stderr).init();
}

/// One thread is plenty for moving tokens about, and leaves the cores to the engines.
fn block_on(task: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(task)
}
