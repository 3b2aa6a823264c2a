//! The pulls that requests have begun. Each is shared by all who wait for it, and goes on if they leave.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    task::{AbortHandle, JoinSet},
};

use crate::{
    host::{error::Error, supervisor::Launcher},
    shared::{
        ipc::{Assignment, Blame, PullProgress},
        store::LocalModel,
    },
};

/// Each is a process, and an import takes a core. Further ones wait their turn.
const MOST_AT_ONCE: usize = 2;

type State = Result<PullEvent, Error>;

#[derive(Debug, Clone)]
pub(crate) enum PullEvent {
    Progress(PullProgress),
    Done(LocalModel),
}

/// Dropping it ends them.
pub(crate) struct Pulls {
    running: Mutex<Running>,
    turns: Arc<Semaphore>,
    /// The most requests that wait for a pull, and the most pulls.
    limit: usize,
    places: Arc<Semaphore>,
}

#[derive(Default)]
struct Running {
    by_key: BTreeMap<String, Entry>,
    tasks: JoinSet<()>,
}

struct Entry {
    name: String,
    state: watch::Sender<State>,
    task: AbortHandle,
}

impl Pulls {
    pub(super) fn new(limit: usize) -> Self {
        let (turns, places) = (Semaphore::new(MOST_AT_ONCE).into(), Semaphore::new(limit).into());
        Self { running: Mutex::default(), turns, limit, places }
    }

    /// Follows the pull that is known by this key. If there is none, a child is given the assignment.
    pub(super) fn join(
        &self,
        key: String,
        name: String,
        launcher: &Launcher,
        assignment: Assignment,
    ) -> Result<Pull, Error> {
        let _place = self.places.clone().try_acquire_owned().map_err(|_| Error::QueueFull(self.limit))?;
        let Running { by_key, tasks } = &mut *self.running();
        if by_key.len() >= self.limit && !by_key.contains_key(&key) {
            return Err(Error::QueueFull(self.limit));
        }
        let entry = by_key.entry(key).or_insert_with(|| {
            let state = watch::Sender::new(Ok(PullEvent::Progress(PullProgress::default())));
            let task = tasks.spawn(run(
                self.turns.clone(),
                launcher.clone(),
                assignment,
                name.clone(),
                state.clone(),
            ));
            Entry { name, state, task }
        });
        let mut state = entry.state.subscribe();
        state.mark_changed();
        Ok(Pull { state, _place })
    }

    /// The name and the progress of each that has not ended.
    pub(crate) fn list(&self) -> Vec<(String, PullProgress)> {
        let under_way = |entry: &Entry| Some((entry.name.clone(), progress(&entry.state.borrow())?.clone()));
        self.running().by_key.values().filter_map(under_way).collect()
    }

    /// Ends the pulls of this name, and tells whether there were any. What they have downloaded is kept.
    pub(crate) fn cancel(&self, name: &str) -> bool {
        let mut running = self.running();
        let before = running.by_key.len();
        for (_, entry) in running.by_key.extract_if(.., |_, entry| entry.name.eq_ignore_ascii_case(name)) {
            entry.task.abort();
            publish(&entry.state, Err(Error::PullCancelled(entry.name)));
        }
        running.by_key.len() < before
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        let mut running = self.running.lock().expect("no panic under this lock");
        running.by_key.retain(|_, entry| progress(&entry.state.borrow()).is_some());
        while running.tasks.try_join_next().is_some() {}
        running
    }
}

/// One request's view of a pull.
pub(crate) struct Pull {
    state: watch::Receiver<State>,
    _place: OwnedSemaphorePermit,
}

impl Pull {
    /// The latest news. There is none after an error, or after [`PullEvent::Done`].
    pub(crate) async fn next(&mut self) -> State {
        self.state.changed().await.map_err(|_| Error::Stopping)?;
        self.state.borrow_and_update().clone()
    }

    pub(crate) async fn finish(mut self) -> Result<LocalModel, Error> {
        loop {
            if let PullEvent::Done(model) = self.next().await? {
                return Ok(model);
            }
        }
    }
}

fn progress(state: &State) -> Option<&PullProgress> {
    if let Ok(PullEvent::Progress(progress)) = state { Some(progress) } else { None }
}

/// Publishes news of a pull, unless it has ended or that is no news.
fn publish(state: &watch::Sender<State>, news: State) {
    state.send_if_modified(|state| {
        let is_news = progress(state).is_some() && progress(state) != progress(&news);
        if is_news {
            *state = news;
        }
        is_news
    });
}

async fn run(
    turns: Arc<Semaphore>,
    launcher: Launcher,
    assignment: Assignment,
    name: String,
    state: watch::Sender<State>,
) {
    let _turn = turns.acquire().await;
    let fetched =
        fetch(&launcher, &assignment, &name, |now| publish(&state, Ok(PullEvent::Progress(now)))).await;
    if let Err(error) = &fetched {
        // Whoever began it may have left.
        tracing::warn!("{error}");
    }
    publish(&state, fetched.map(PullEvent::Done));
}

/// An import runs llama.cpp and takes much memory, so a child does it. An error calls the model `name`.
pub(super) async fn fetch(
    launcher: &Launcher,
    assignment: &Assignment,
    name: &str,
    on_progress: impl FnMut(PullProgress),
) -> Result<LocalModel, Error> {
    let fetched = launcher.fetch(assignment, on_progress).await;
    let found = fetched
        .and_then(|(id, path)| LocalModel::at(id, path).map_err(|error| (Blame::Machine, error.to_string())));
    let model = name.to_owned();
    found.map_err(|(blame, cause)| match blame {
        Blame::Name => Error::Fetch { model, cause },
        Blame::Hub => Error::HubFailed { model, cause },
        Blame::Machine => Error::CannotStore { model, cause },
    })
}
