//! Where a child process starts: it reads its assignment, and takes that role.

use std::{process::ExitCode, thread, time::Duration};

use anyhow::Result;

use super::{
    channel::Channel,
    embed,
    engine::{self, DeviceLock, LoadedEngine},
    fetch, generate,
    llama::cpu_features,
    prepare, probe,
};
use crate::shared::{
    device::Target,
    ipc::{Assignment, Blame, EngineSpec, Fetching},
    store::{Source, Store, StoreError},
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// Runs a child of the server, until its work is done or the server is gone.
///
/// Call it before anything is printed: standard input and output are the pipes to the server.
pub fn run_worker() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // The server gives a child's last line as the cause of its end.
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    #[cfg(windows)]
    crate::shared::os::keep_working_directory_out_of_dll_search()?;
    let channel = Channel::open()?;
    match channel.receive()? {
        Assignment::Fetch { data_dir, model, target } => {
            run_fetch(&channel, &Store::new(&data_dir), &model, &target)?
        }
        Assignment::Amend { data_dir, path } => {
            channel.answer(fetch::amend(&Store::new(&data_dir), &path))?
        }
        Assignment::SealPrefixes { data_dir, models } => {
            channel.succeed(generate::seal_plain_files(&data_dir, &models))?
        }
        Assignment::Describe => channel.succeed(probe::installation())?,
        Assignment::ProbeGenie { hexagon } => channel.succeed(probe::genie(hexagon))?,
        Assignment::ProbeBackend { backend, hexagon } => {
            channel.succeed(probe::backend(&backend, hexagon))?
        }
        Assignment::ProbeKernels => channel.answer(probe::kernel_table(false))?,
        Assignment::ProbeCpuCode => channel.answer(cpu_features::in_use())?,
        Assignment::ProbeMemory => channel.succeed(probe::memory_bandwidth())?,
        Assignment::Prepare { path, projector, settings } => {
            prepare::serve(&channel, &path, projector, &settings)?
        }
        Assignment::Pair { path, draft, kind, settings } => {
            channel.answer(engine::check_draft_model(&path, draft.as_deref(), kind, &settings))?;
        }
        Assignment::Engine(spec) => run_engine(&channel, &spec)?,
    }
    Ok(())
}

fn run_fetch(channel: &Channel, store: &Store, model: &str, target: &Target) -> Result<()> {
    let output = channel.output.clone();
    thread::spawn(move || {
        while fetch::progress()
            .is_none_or(|now| output.send(&Ok::<_, String>(Fetching::Progress(now))).is_ok())
        {
            thread::sleep(PROGRESS_INTERVAL);
        }
    });
    Ok(channel.succeed(
        match Source::parse(model).and_then(|source| fetch::model(store, &source, target)) {
            Ok(model) => Fetching::Done(model.id, model.path),
            Err(error) => Fetching::Failed(blame(&error), error.to_string()),
        },
    )?)
}

/// Whose fault a failed pull is.
pub(crate) fn blame(error: &StoreError) -> Blame {
    match error {
        StoreError::Network { .. } | StoreError::Busy { .. } | StoreError::Damaged { .. } => Blame::Hub,
        StoreError::File { .. } | StoreError::NoRoom { .. } => Blame::Machine,
        _ => Blame::Name,
    }
}

fn run_engine(channel: &Channel, spec: &EngineSpec) -> Result<()> {
    let Some(mut startup) = channel.or_refuse(engine::load(spec, &channel.output))? else { return Ok(()) };
    let lock = DeviceLock::open(&spec.lock_dir, &spec.units())?;
    startup.measure(spec, &lock)?;
    channel.succeed(&startup.loaded)?;
    let model = startup.model;
    match startup.engine {
        LoadedEngine::LlamaCpp(decoder) => generate::serve(channel, decoder, model, spec, &lock),
        LoadedEngine::Qairt(decoder) => generate::serve(channel, decoder, model, spec, &lock),
        LoadedEngine::Encoder(encoder) => embed::serve(channel, *encoder, &lock),
    }
}
