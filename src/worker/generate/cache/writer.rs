//! Writes saved sequences to disk on a thread of its own, so that no step waits for it.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
};

use super::segments::Segmented;
use crate::shared::{
    job::{Prefix, PrefixFolder, Token},
    store::Sealing,
};

type Task = Box<dyn FnOnce(&PrefixFolder) + Send>;

#[derive(Debug, Clone)]
pub(super) struct SavedFile {
    pub path: PathBuf,
    /// The tokens that it holds.
    pub length: usize,
}

pub(super) struct Writer {
    folder: PrefixFolder,
    /// A sequence is cut into segments after these.
    end_tokens: Arc<[Token]>,
    tasks: mpsc::Sender<Task>,
}

impl Writer {
    pub(super) fn start(folder: PrefixFolder, end_tokens: &[Token]) -> io::Result<Self> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let own = folder.clone();
        thread::Builder::new().name("writer".into()).spawn(move || {
            for task in queue {
                task(&own);
            }
        })?;
        Ok(Self { folder, end_tokens: end_tokens.into(), tasks })
    }

    /// Gives the file that there will be. The state is held until it is written.
    pub(super) fn write(&self, prefix: Prefix, state: Arc<Vec<u8>>) -> SavedFile {
        let segments = Segmented::new(&state, &prefix.tokens, &self.end_tokens).segments();
        let file =
            SavedFile { path: self.folder.new_path(), length: segments.last().map_or(0, |last| last.end) };
        let path = file.path.clone();
        let end_tokens = self.end_tokens.clone();
        self.queue(move |folder| {
            let sealing = Sealing::new(&path, prefix.scope, &prefix.tokens, &segments);
            let segmented = Segmented::new(&state, &prefix.tokens, &end_tokens);
            if let Err(error) = folder.write(&path, sealing, segmented.states()) {
                tracing::warn!("cannot keep a prefix in {}: {error}", folder.dir.display());
            }
        });
        file
    }

    pub(super) fn touch(&self, path: PathBuf) {
        self.queue(move |_| PrefixFolder::touch(&path));
    }

    pub(super) fn remove(&self, path: PathBuf) {
        self.queue(move |_| _ = fs::remove_file(path));
    }

    /// Returns when all that was asked of it is done.
    pub(super) fn wait(&self) {
        let (done, waiting) = mpsc::channel::<()>();
        self.queue(move |_| drop(done));
        _ = waiting.recv();
    }

    fn queue(&self, task: impl FnOnce(&PrefixFolder) + Send + 'static) {
        _ = self.tasks.send(Box::new(task));
    }
}
