//! Starts workers. Errors here are causes, worded for the user.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{process::Command, sync::watch};

#[cfg(test)]
use super::fake;
use super::{
    child::{Answer, Child, Process},
    environment,
};
use crate::{
    host::patience::within,
    shared::{
        ipc::{Assignment, Blame, Fetching, Installation, PullProgress},
        os,
    },
};

/// How long a child that only looks at a file may take to answer.
const LOOK_LIMIT: Duration = Duration::from_secs(180);
/// A process that waits on a driver may not end even when it is killed.
const END_LIMIT: Duration = Duration::from_secs(10);

/// What workers run.
#[derive(Clone)]
pub(crate) enum Program {
    At(PathBuf),
    #[cfg(test)]
    Fake,
}

#[derive(Clone)]
pub(crate) struct Launcher {
    program: Program,
    logs_json: bool,
    installation: Arc<OnceLock<Installation>>,
    /// Each running process holds a receiver.
    running: watch::Sender<()>,
}

impl Launcher {
    /// Asks a worker what its program has with it.
    pub(crate) async fn new(program: Program, logs_json: bool) -> Result<Self, String> {
        let launcher =
            Self { program, logs_json, installation: Arc::default(), running: watch::Sender::new(()) };
        // A release that sends no build id fails on this first frame, with an error that does not say why.
        let installation = launcher.ask(&Assignment::Describe).await.flatten().map_err(|cause| {
            format!("the worker program does not run, or is another version of snapserve: {cause}")
        })?;
        _ = launcher.installation.set(installation);
        Ok(launcher)
    }

    pub(crate) fn installation(&self) -> &Installation {
        self.installation.get().expect("`new` has asked for it")
    }

    /// Ends once no process of this launcher's is left, or after [`END_LIMIT`].
    pub(crate) fn all_ended(&self) -> impl Future<Output = ()> + use<> {
        let running = self.running.clone();
        async move { _ = within(END_LIMIT, running.closed()).await }
    }

    /// Runs a child that gives one answer, for as long as that takes.
    pub(crate) async fn run<T: Answer>(&self, assignment: &Assignment) -> Result<T, String> {
        self.start(assignment).await?.answer().await?
    }

    /// Runs a child that fetches a model, for as long as that takes. Gives the model's id and its path.
    pub(crate) async fn fetch(
        &self,
        assignment: &Assignment,
        mut on_progress: impl FnMut(PullProgress),
    ) -> Result<(String, PathBuf), (Blame, String)> {
        let mut child = self.start(assignment).await.map_err(|cause| (Blame::Machine, cause))?;
        loop {
            match child.answer().await.flatten().map_err(|cause| (Blame::Machine, cause))? {
                Fetching::Progress(progress) => on_progress(progress),
                Fetching::Done(id, path) => return Ok((id, path)),
                Fetching::Failed(blame, cause) => return Err((blame, cause)),
            }
        }
    }

    /// Runs a child that only looks at a file. The outer error says that it gave no answer.
    pub(crate) async fn ask<T: Answer>(&self, assignment: &Assignment) -> Result<Result<T, String>, String> {
        Ok(self.ask_and_keep(assignment).await?.1)
    }

    /// Like [`Self::ask`], but gives the child too. One that dies is started once more.
    pub(super) async fn ask_and_keep<T: Answer>(
        &self,
        assignment: &Assignment,
    ) -> Result<(Child, Result<T, String>), String> {
        let attempt = async || {
            let mut child = self.start(assignment).await?;
            child.answer().await.map(|answer| (child, answer))
        };
        let attempts =
            async { if let Ok(answered) = attempt().await { Ok(answered) } else { attempt().await } };
        within(LOOK_LIMIT, attempts)
            .await
            .ok_or_else(|| format!("the worker did not answer within {LOOK_LIMIT:?}"))?
    }

    /// Returns as soon as the process exists.
    pub(super) async fn start(&self, assignment: &Assignment) -> Result<Child, String> {
        let mut child = match &self.program {
            Program::At(program) => self.spawn(program, assignment)?,
            #[cfg(test)]
            Program::Fake => fake::spawn(),
        };
        // If the child is dead, the wait for its answer finds out why.
        _ = child.input.send(assignment).await;
        Ok(child)
    }

    fn spawn(&self, program: &Path, assignment: &Assignment) -> Result<Child, String> {
        let mut command = Command::new(program);
        // A fetch draws progress bars, so it keeps the terminal.
        let writes_to_terminal = matches!(assignment, Assignment::Fetch { .. });
        let stderr = if writes_to_terminal { Stdio::inherit() } else { Stdio::piped() };
        command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).kill_on_drop(true);
        command.env("SNAPSERVE_LOG_FORMAT", if self.logs_json { "json" } else { "text" });
        if let Some(installation) = self.installation.get() {
            environment::prepare(&mut command, assignment, &installation.dir);
        }
        // ggml would load that library into every child.
        command.env_remove("GGML_BACKEND_PATH");
        command.env_remove("SNAPSERVE_API_KEY").env_remove("SNAPSERVE_ADMIN_KEY");
        os::shield_from_interrupts(&mut command, writes_to_terminal);

        let process =
            command.spawn().map_err(|error| format!("cannot start {}: {error}", program.display()))?;
        os::adopt(&process);
        // llama.cpp prints the whole of a grammar that it cannot parse, and parts of messages.
        let is_private = matches!(assignment, Assignment::Prepare { .. });
        Ok(Child::of_process(Process::new(process, self.running.subscribe()), self.logs_json, is_private))
    }
}
