//! Keeps the light child that turns one model's chats and texts into tokens.
//!
//! The child ends when idle, and is started again by the next request.

use std::{path::PathBuf, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{
    PoolError,
    child::{Child, Launcher},
};
use crate::{
    config::Config,
    protocol::{Assignment, Draft, ModelInfo, Prompt, Refusal, Sizing},
    store::LocalModel,
};

/// A template is a program, and nothing else limits how long it runs.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Keeps the child from the opening of a model until the request that opened it, at least.
const LEAST_KEEPALIVE: Duration = Duration::from_secs(2);

type Request = (Vec<Draft>, oneshot::Sender<Result<Vec<Prompt>, PoolError>>);

pub(super) struct Preparer(mpsc::Sender<Request>);

impl Preparer {
    pub(super) async fn start(
        launcher: Launcher,
        file: &LocalModel,
        sizing: Sizing,
        Config { keepalive, projector, .. }: &Config,
    ) -> Result<(Self, ModelInfo), PoolError> {
        let assignment =
            Assignment::Prepare { path: file.path.clone(), projector: projector.clone(), sizing };
        let task = Task { launcher, model: file.id.clone(), path: file.path.clone(), assignment };
        let (child, info) = task.open().await?;
        let (sender, requests) = mpsc::channel(1);
        tokio::spawn(task.run(child, requests, keepalive.unwrap_or(Duration::MAX).max(LEAST_KEEPALIVE)));
        Ok((Self(sender), info))
    }

    pub(super) async fn prompts(&self, drafts: Vec<Draft>) -> Result<Vec<Prompt>, PoolError> {
        let (reply, prompt) = oneshot::channel();
        _ = self.0.send((drafts, reply)).await;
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
                Ok(Some((drafts, reply))) => _ = reply.send(self.prompts(&mut child, &drafts).await),
                Ok(None) => return,
                Err(_idle) => child = None,
            }
        }
    }

    async fn open(&self) -> Result<(Child, ModelInfo), PoolError> {
        // A child that llama.cpp aborts cannot say which file it was reading.
        let asked = self.launcher.ask(&self.assignment).await;
        let opened = asked
            .map_err(|cause| format!("{}: {cause}", self.path.display()))
            .and_then(|(child, info)| Ok((child, info?)));
        opened.map_err(|cause| PoolError::Load { model: self.model.clone(), cause })
    }

    /// A child may have died while idle, or be killed at work, so a second one is tried.
    async fn prompts(&self, kept: &mut Option<Child>, drafts: &[Draft]) -> Result<Vec<Prompt>, PoolError> {
        let died = |cause| PoolError::WorkerDied { model: self.model.clone(), cause };
        let mut has_retried = false;
        loop {
            let mut child = if let Some(child) = kept.take() { child } else { self.open().await?.0 };
            let exchange = async {
                // If the child is dead, the wait for its answer finds out why.
                _ = child.input.send(&drafts).await;
                child.answer::<Result<Vec<Prompt>, Refusal>>().await.flatten()
            };
            match timeout(TIME_LIMIT, exchange).await {
                Ok(Ok(answer)) => {
                    *kept = Some(child);
                    return answer.map_err(PoolError::Refused);
                }
                Ok(Err(_)) if !has_retried => has_retried = true,
                Ok(Err(cause)) => return Err(died(cause)),
                Err(_) => return Err(died(format!("the prompt was not ready after {TIME_LIMIT:?}"))),
            }
        }
    }
}
