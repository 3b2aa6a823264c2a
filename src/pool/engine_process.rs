//! Watches one engine's process from start to end.

use tokio::sync::mpsc;

use super::child::{Child, Launcher};
use crate::protocol::{Assignment, Command, EngineSpec, Report};

/// What becomes of a process. `Exited` always comes, last, and after the process is gone.
pub(super) enum News {
    Spawned { pid: Option<u32> },
    Loaded,
    Report(Report),
    Exited { cause: String },
}

/// Dropping it ends the process.
pub(super) struct EngineProcess(mpsc::UnboundedSender<Command>);

impl EngineProcess {
    pub(super) fn spawn(
        launcher: Launcher,
        spec: EngineSpec,
        tell: impl Fn(News) + Send + Sync + 'static,
    ) -> Self {
        let (sender, commands) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let cause = match launcher.start(&Assignment::Generate(spec)).await {
                Ok(mut child) => {
                    tell(News::Spawned { pid: child.pid() });
                    let cause = watch(&mut child, commands, &tell).await;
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
    mut commands: mpsc::UnboundedReceiver<Command>,
    tell: impl Fn(News),
) -> String {
    match child.answer().await.flatten() {
        Ok(()) => tell(News::Loaded),
        Err(cause) => return cause,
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
