//! Keeps the light child that turns one model's chats and texts into tokens.
//!
//! The child ends when idle, and is started again by the next request.

use std::{path::PathBuf, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{child::Child, launcher::Launcher};
use crate::{
    host::error::Error,
    shared::{
        config::{Config, WorkerSettings},
        ipc::{Assignment, ModelInfo},
        job::{Prompt, PromptInput, Refusal},
        store::LocalModel,
    },
};

/// A template is a program, and nothing else limits how long it runs.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Keeps the child from the opening of a model until the request that opened it, at least.
const LEAST_KEEPALIVE: Duration = Duration::from_secs(2);

type Request = (Vec<PromptInput>, oneshot::Sender<Result<Vec<Prompt>, Error>>);

pub(crate) struct Preparer(mpsc::Sender<Request>);

impl Preparer {
    pub(crate) async fn start(
        launcher: Launcher,
        file: &LocalModel,
        config: &Config,
    ) -> Result<(Self, ModelInfo), Error> {
        let assignment = Assignment::Prepare {
            path: file.path.clone(),
            projector: config.projector.clone(),
            settings: WorkerSettings::new(config),
        };
        let task = Task { launcher, model: file.id.clone(), path: file.path.clone(), assignment };
        let (child, info) = task.open().await?;
        let (sender, requests) = mpsc::channel(1);
        tokio::spawn(task.run(
            child,
            requests,
            config.keepalive.unwrap_or(Duration::MAX).max(LEAST_KEEPALIVE),
        ));
        Ok((Self(sender), info))
    }

    pub(crate) async fn prompts(&self, inputs: Vec<PromptInput>) -> Result<Vec<Prompt>, Error> {
        let (reply, prompt) = oneshot::channel();
        _ = self.0.send((inputs, reply)).await;
        prompt.await.expect("the task lives as long as its sender")
    }
}

/// The exchange runs in a task of its own, so that a client that leaves cannot cut a frame in two.
struct Task {
    launcher: Launcher,
    model: String,
    path: PathBuf,
    assignment: Assignment,
}

impl Task {
    async fn run(self, child: Child, mut requests: mpsc::Receiver<Request>, keepalive: Duration) {
        let mut child = Some(child);
        loop {
            match timeout(keepalive, requests.recv()).await {
                Ok(Some((_, reply))) if reply.is_closed() => {}
                Ok(Some((inputs, reply))) => _ = reply.send(self.prompts(&mut child, &inputs).await),
                Ok(None) => return,
                Err(_idle) => child = None,
            }
        }
    }

    async fn open(&self) -> Result<(Child, ModelInfo), Error> {
        // A child that llama.cpp aborts cannot say which file it was reading.
        let asked = self.launcher.ask_and_keep(&self.assignment).await;
        let opened = asked
            .map_err(|cause| format!("{}: {cause}", self.path.display()))
            .and_then(|(child, info)| Ok((child, info?)));
        opened.map_err(|cause| Error::Load { model: self.model.clone(), cause })
    }

    /// A child may have died while idle, or be killed at work, so a second one is tried.
    async fn prompts(&self, kept: &mut Option<Child>, inputs: &[PromptInput]) -> Result<Vec<Prompt>, Error> {
        let died = |cause| Error::WorkerDied { model: self.model.clone(), cause };
        let mut has_retried = false;
        loop {
            let mut child = if let Some(child) = kept.take() { child } else { self.open().await?.0 };
            let exchange = async {
                // If the child is dead, the wait for its answer finds out why.
                _ = child.input.send(&inputs).await;
                child.answer::<Result<Vec<Prompt>, Refusal>>().await.flatten()
            };
            match timeout(TIME_LIMIT, exchange).await {
                Ok(Ok(answer)) => {
                    *kept = Some(child);
                    return answer.map_err(Error::from);
                }
                Ok(Err(_)) if !has_retried => has_retried = true,
                Ok(Err(cause)) => return Err(died(cause)),
                Err(_) => return Err(died(format!("the prompt was not ready after {TIME_LIMIT:?}"))),
            }
        }
    }
}
