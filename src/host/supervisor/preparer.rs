//! Keeps the light children that turn one model's chats and texts into tokens.
//!
//! One child serves all requests for as long as they are quick. If one is slow, the next gets another child.
//! The last child ends when idle, and is started again by the next request.

use std::{
    path::PathBuf,
    pin::pin,
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use tokio::{
    sync::{Semaphore, oneshot, watch},
    time::timeout,
};

use super::{child::Child, launcher::Launcher};
use crate::{
    host::{error::Error, patience::within},
    shared::{
        config::{Config, WorkerSettings},
        ipc::{Assignment, ModelInfo, frame},
        job::{Prompt, PromptInput, Refusal},
        store::LocalModel,
    },
};

/// A template is a program, and nothing else limits how long it runs.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Keeps the child from the opening of a model until the request that opened it, at least.
const LEAST_KEEPALIVE: Duration = Duration::from_secs(2);
/// A request that has had its child for so long is slow. To start a child takes about as long.
const QUICK: Duration = Duration::from_millis(250);
/// The slow requests that are prepared at once, beside the quick ones.
const MOST_SLOW: usize = 3;
/// Requests of more bytes than this may take all but one of those places, so they cannot keep small ones waiting.
const LARGE: usize = 256 << 10;

pub(crate) struct Preparer(Arc<Pool>);

struct Pool {
    launcher: Launcher,
    model: String,
    path: PathBuf,
    assignment: Assignment,
    idle: Mutex<Option<Child>>,
    /// It changes whenever a child becomes idle.
    activity: watch::Sender<()>,
    quick: Semaphore,
    slow: Semaphore,
    large: Semaphore,
}

type Prepared = Result<Vec<Prompt>, Error>;

impl Preparer {
    pub(crate) async fn start(
        launcher: Launcher,
        file: &LocalModel,
        config: &Config,
    ) -> Result<(Self, ModelInfo), Error> {
        let (activity, changes) = watch::channel(());
        let pool = Arc::new(Pool {
            launcher,
            model: file.id.clone(),
            path: file.path.clone(),
            assignment: Assignment::Prepare {
                path: file.path.clone(),
                projector: config.projector.clone().or_else(|| file.extras.projector.clone()),
                settings: WorkerSettings::new(config),
            },
            idle: Mutex::default(),
            activity,
            quick: Semaphore::new(1),
            slow: Semaphore::new(MOST_SLOW),
            large: Semaphore::new(MOST_SLOW - 1),
        });
        let (child, info) = pool.open().await?;
        *pool.idle() = Some(child);
        let keepalive = config.keepalive.unwrap_or(Duration::MAX).max(LEAST_KEEPALIVE);
        tokio::spawn(end_idle_child(Arc::downgrade(&pool), changes, keepalive));
        Ok((Self(pool), info))
    }

    /// Dropping the future ends the work, if that is slow.
    pub(crate) async fn prompts(&self, inputs: Vec<PromptInput>) -> Prepared {
        let request = frame::encode(&inputs).map_err(|error| Error::Setup(error.to_string()))?;
        drop(inputs);
        let (mut reply, answer) = oneshot::channel();
        let pool = self.0.clone();
        // In a task of its own, a quick exchange outlives a client that leaves, and so does its child.
        tokio::spawn(async move {
            if let Some(prepared) = pool.serve(&request, &mut reply).await {
                _ = reply.send(prepared);
            }
        });
        answer.await.expect("the task answers whoever waits")
    }
}

async fn end_idle_child(pool: Weak<Pool>, mut changes: watch::Receiver<()>, keepalive: Duration) {
    loop {
        let change = match timeout(keepalive, changes.changed()).await {
            Ok(change) => change,
            Err(_idle) => {
                pool.upgrade().inspect(|pool| *pool.idle() = None);
                changes.changed().await
            }
        };
        if change.is_err() {
            return;
        }
    }
}

impl Pool {
    /// `None` if nobody waits for the `reply` any more.
    async fn serve(&self, request: &[u8], reply: &mut oneshot::Sender<Prepared>) -> Option<Prepared> {
        let turn = async {
            let large = if request.len() > LARGE { Some(self.large.acquire().await) } else { None };
            (large, self.quick.acquire().await)
        };
        let (_large, quick) = tokio::select! {
            biased;
            () = reply.closed() => return None,
            permits = turn => permits,
        };
        // The time that a child takes to start is no sign of a slow request.
        let child = match self.child().await {
            Ok(child) => child,
            Err(error) => return Some(Err(error)),
        };
        let mut exchange = pin!(self.exchange(child, request));
        if let Ok(answer) = timeout(QUICK, &mut exchange).await {
            return Some(answer);
        }
        let step_aside = async {
            let _slow = self.slow.acquire().await;
            drop(quick);
            std::future::pending().await
        };
        tokio::select! {
            answer = exchange => Some(answer),
            // This kills the child.
            () = reply.closed() => None,
            never = step_aside => never,
        }
    }

    async fn child(&self) -> Result<Child, Error> {
        let idle = self.idle().take();
        if let Some(child) = idle { Ok(child) } else { Ok(self.open().await?.0) }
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
    async fn exchange(&self, mut child: Child, request: &[u8]) -> Prepared {
        let died = |cause| Error::WorkerDied { model: self.model.clone(), cause };
        let mut has_retried = false;
        loop {
            let exchange = async {
                // If the child is dead, the wait for its answer finds out why.
                _ = child.input.send_frame(request).await;
                child.answer::<Result<Vec<Prompt>, Refusal>>().await.flatten()
            };
            match within(TIME_LIMIT, exchange).await {
                Some(Ok(answer)) => {
                    self.idle().get_or_insert(child);
                    self.activity.send_replace(());
                    return answer.map_err(Error::from);
                }
                Some(Err(_)) if !has_retried => {
                    has_retried = true;
                    child = self.open().await?.0;
                }
                Some(Err(cause)) => return Err(died(cause)),
                None => return Err(died(format!("the prompt was not ready after {TIME_LIMIT:?}"))),
            }
        }
    }

    fn idle(&self) -> MutexGuard<'_, Option<Child>> {
        self.idle.lock().expect("no panic under this lock")
    }
}
