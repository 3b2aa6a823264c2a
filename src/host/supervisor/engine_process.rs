//! Watches one engine's process from start to end.

use std::{sync::Arc, time::Duration};

use tokio::sync::{Notify, mpsc, oneshot};

use super::{child::Child, launcher::Launcher};
use crate::{
    host::{aside, patience::within, scheduler::Exit},
    shared::{
        device::Costs,
        ipc::{Assignment, Command, EngineSpec, Loaded, Report, frame},
        store::Calibration,
    },
};

/// How long an engine that is to end gets to write its prefixes to disk.
const FLUSH_LIMIT: Duration = Duration::from_secs(10);

/// What becomes of a process. `Exited` always comes, last, and after the process is gone.
pub(super) enum ProcessEvent {
    Spawned { pid: Option<u32> },
    Loaded(Loaded),
    Report(Report),
    Exited(Exit),
}

/// Dropping it ends the process.
pub(super) struct EngineProcess {
    commands: mpsc::UnboundedSender<Command>,
    /// Ends the process with this cause. It is not a command, because a process that hangs reads none.
    end: oneshot::Sender<String>,
    /// Only an engine that keeps prefixes on disk has it. It is also notified when the process ends.
    flushed: Option<Arc<Notify>>,
}

impl EngineProcess {
    pub(super) fn spawn(
        launcher: Launcher,
        spec: EngineSpec,
        load_limit: Option<Duration>,
        calibration: Option<Calibration>,
        tell: impl Fn(ProcessEvent) + Send + Sync + 'static,
    ) -> Self {
        let (sender, commands) = mpsc::unbounded_channel();
        let (end, ended) = oneshot::channel();
        let notify = Arc::new(Notify::new());
        let flushed = spec.prefix_folder.is_some().then(|| notify.clone());
        let tell = move |event: ProcessEvent| {
            if matches!(
                event,
                ProcessEvent::Report(Report { is_flushed: true, .. }) | ProcessEvent::Exited(_)
            ) {
                notify.notify_waiters();
            }
            tell(event);
        };
        tokio::spawn(async move {
            let exit = match launcher.start(&Assignment::Engine(spec.into())).await {
                Ok(mut child) => {
                    tell(ProcessEvent::Spawned { pid: child.pid() });
                    let exit = tokio::select! {
                        exit = watch(&mut child, load_limit.unwrap_or(Duration::MAX), calibration, commands, &tell) => exit,
                        cause = ended => Exit::death(cause.unwrap_or_else(|_| "unloaded".into())),
                    };
                    child.kill().await;
                    exit
                }
                Err(cause) => Exit::death(cause),
            };
            tell(ProcessEvent::Exited(exit));
        });
        Self { commands: sender, end, flushed }
    }

    pub(super) fn send(&self, command: Command) {
        _ = self.commands.send(command);
    }

    /// Has a loaded engine write what was reused to disk. The future tells when it has.
    pub(super) fn flush(&self) -> impl Future<Output = ()> + use<> {
        let notified = self.flushed.clone().map(Notify::notified_owned);
        let notified = notified.filter(|_| self.commands.send(Command::Flush).is_ok());
        async {
            if let Some(notified) = notified {
                _ = within(FLUSH_LIMIT, notified).await;
            }
        }
    }

    pub(super) fn kill(self, cause: String) {
        _ = self.end.send(cause);
    }

    pub(super) fn unload(self) {
        tokio::spawn(async move {
            self.flush().await;
            drop(self);
        });
    }
}

pub(super) fn store(calibration: &Calibration, costs: Costs) {
    if let Err(error) = calibration.write(costs) {
        tracing::warn!("cannot store a calibration: {error}");
    }
}

async fn watch(
    child: &mut Child,
    load_limit: Duration,
    calibration: Option<Calibration>,
    mut commands: mpsc::UnboundedReceiver<Command>,
    tell: impl Fn(ProcessEvent),
) -> Exit {
    let loaded: Loaded = match within(load_limit, child.answer()).await {
        Some(Ok(Ok(loaded))) => loaded,
        Some(Ok(Err(cause))) => return Exit::refusal(cause),
        Some(Err(cause)) => return Exit::death(cause),
        None => return Exit::refusal(format!("the device was not ready after {load_limit:?}")),
    };
    // A server that is killed as soon as it is ready has stored what it measured.
    if let Some((calibration, costs)) = calibration.zip(loaded.costs) {
        aside::compute(move || store(&calibration, costs)).await;
    }
    tell(ProcessEvent::Loaded(loaded));
    let writing = async {
        while let Some(command) = commands.recv().await {
            let is_large = matches!(&command, Command::Run(_, job, _) if job.is_large());
            let encode = move || frame::encode(&command);
            let frame = if is_large { aside::compute(encode).await } else { encode() };
            // A broken pipe shows on the reading side too, after the reports that precede it.
            _ = child.input.send_frame(&frame.expect("the limits keep a job within a frame")).await;
        }
        std::future::pending().await
    };
    let reading = async {
        while let Ok(report) = child.output.receive().await {
            tell(ProcessEvent::Report(report));
        }
    };
    tokio::select! {
        never = writing => never,
        () = reading => Exit::death(child.cause_of_death().await),
    }
}
