//! Watches one engine's process from start to end.

use std::time::Duration;

use tokio::{sync::mpsc, time::timeout};

use super::child::{Child, Launcher};
use crate::protocol::{Assignment, Command, EngineSpec, Loaded, Report};

/// What becomes of a process. `Exited` always comes, last, and after the process is gone.
pub(super) enum News {
    Spawned { pid: Option<u32> },
    Loaded(Loaded),
    Report(Report),
    Exited { cause: String },
}

/// Dropping it ends the process.
pub(super) struct EngineProcess(mpsc::UnboundedSender<Command>);

impl EngineProcess {
    pub(super) fn spawn(
        launcher: Launcher,
        spec: EngineSpec,
        load_limit: Option<Duration>,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let (sender, commands) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let cause = match launcher.start(&Assignment::Generate(spec)).await {
                Ok(mut child) => {
                    tell(News::Spawned { pid: child.pid() });
                    let cause = watch(&mut child, load_limit.unwrap_or(Duration::MAX), commands, &tell).await;
                    child.kill().await;
                    cause
                }
                Err(cause) => cause,
            };
            tell(News::Exited { cause });
        });
        Self(sender)
    }

    pub(super) fn send(&self, command: Command) {
        _ = self.0.send(command);
    }
}

async fn watch(
    child: &mut Child,
    load_limit: Duration,
    mut commands: mpsc::UnboundedReceiver<Command>,
    tell: impl Fn(News),
) -> String {
    match timeout(load_limit, child.answer()).await.map(Result::flatten) {
        Ok(Ok(loaded)) => tell(News::Loaded(loaded)),
        Ok(Err(cause)) => return cause,
        Err(_) => return format!("the device was not ready after {load_limit:?}"),
    }
    let writing = async {
        while let Some(command) = commands.recv().await {
            // A broken pipe shows on the reading side too, after the reports that precede it.
            _ = child.input.send(&command).await;
        }
    };
    let reading = async {
        while let Ok(report) = child.output.receive().await {
            tell(News::Report(report));
        }
    };
    tokio::select! {
        () = writing => "unloaded".into(),
        () = reading => child.cause_of_death().await,
    }
}
