//! The downloads that requests have begun. Each is shared by all who wait for it, and goes on if they leave.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

use crate::host::error::Error;

/// Each is a process, and an import takes a core. Further ones wait their turn.
const MOST_AT_ONCE: usize = 2;

/// It is `None` until the pull has ended.
type Outcome = watch::Receiver<Option<Result<(), Error>>>;

/// Dropping it ends them.
pub(super) struct Pulls {
    running: Mutex<(HashMap<String, Outcome>, JoinSet<()>)>,
    turns: Arc<Semaphore>,
    /// The most requests that wait for a pull, and the most pulls.
    limit: usize,
    waiting: Semaphore,
}

impl Pulls {
    pub(super) fn new(limit: usize) -> Self {
        let turns = Semaphore::new(MOST_AT_ONCE).into();
        Self { running: Mutex::default(), turns, limit, waiting: Semaphore::new(limit) }
    }

    /// Waits for the pull that is known by this key. If there is none, `pull` becomes it.
    pub(super) async fn join(
        &self,
        key: String,
        pull: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<(), Error> {
        let _place = self.waiting.try_acquire().map_err(|_| Error::QueueFull(self.limit))?;
        let mut outcome = self.find_or_begin(key, pull)?;
        let outcome = outcome.wait_for(Option::is_some).await.map_err(|_| Error::Stopping)?;
        outcome.clone().expect("it has ended")
    }

    fn find_or_begin(
        &self,
        key: String,
        pull: impl Future<Output = Result<(), Error>> + Send + 'static,
    ) -> Result<Outcome, Error> {
        let (outcomes, tasks) = &mut *self.running.lock().expect("no panic under this lock");
        outcomes.retain(|_, outcome| outcome.borrow().is_none());
        while tasks.try_join_next().is_some() {}
        if let Some(outcome) = outcomes.get(&key) {
            return Ok(outcome.clone());
        }
        if outcomes.len() >= self.limit {
            return Err(Error::QueueFull(self.limit));
        }
        let (sender, outcome) = watch::channel(None);
        let turns = self.turns.clone();
        tasks.spawn(async move {
            let _turn = turns.acquire().await;
            _ = sender.send(Some(pull.await));
        });
        outcomes.insert(key, outcome.clone());
        Ok(outcome)
    }
}
