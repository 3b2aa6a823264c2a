//! Keeps the light child that turns one model's chats and texts into tokens.
//!
//! The child ends when idle, and is started again by the next request.

use std::time::Duration;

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
        let task = Task { launcher, model: file.id.clone(), assignment };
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
        let opened = async {
            let mut child = self.launcher.start(&self.assignment).await?;
            let info = child.answer().await??;
            Ok((child, info))
        };
        opened.await.map_err(|cause| PoolError::Load { model: self.model.clone(), cause })
    }

    /// Gives the child that has the drafts.
    async fn send(&self, kept: Option<Child>, drafts: &[Draft]) -> Result<Child, PoolError> {
        // A child that died while idle refuses the write, and that is no fault of this request.
        if let Some(mut child) = kept
            && child.input.send(&drafts).await.is_ok()
        {
            return Ok(child);
        }
        let (mut child, _) = self.open().await?;
        // If this one is dead too, the wait for its answer finds out why.
        _ = child.input.send(&drafts).await;
        Ok(child)
    }

    async fn prompts(&self, kept: &mut Option<Child>, drafts: &[Draft]) -> Result<Vec<Prompt>, PoolError> {
        let mut child = self.send(kept.take(), drafts).await?;
        let answer = timeout(TIME_LIMIT, child.answer()).await.map(Result::flatten);
        let answer = answer.unwrap_or_else(|_| Err(format!("the prompt was not ready after {TIME_LIMIT:?}")));
        let answer: Result<Vec<Prompt>, Refusal> =
            answer.map_err(|cause| PoolError::WorkerDied { model: self.model.clone(), cause })?;
        *kept = Some(child);
        answer.map_err(PoolError::Refused)
    }
}
