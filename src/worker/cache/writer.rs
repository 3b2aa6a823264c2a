//! Writes saved sequences to disk on a thread of its own, so that no step waits for it.

use std::{
    fs, io,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
};

use crate::protocol::{Prefix, PrefixFolder};

type Task = Box<dyn FnOnce(&PrefixFolder) + Send>;

pub(super) struct Writer {
    pub folder: PrefixFolder,
    tasks: mpsc::Sender<Task>,
}

impl Writer {
    pub(super) fn start(folder: PrefixFolder) -> io::Result<Self> {
        let ((tasks, queue), own) = (mpsc::channel::<Task>(), folder.clone());
        thread::Builder::new()
            .name("writer".into())
            .spawn(move || queue.iter().for_each(|task| task(&own)))?;
        Ok(Self { folder, tasks })
    }

    /// Gives the path that the file will have. The state is held until it is written.
    pub(super) fn write(&self, prefix: Prefix, state: Arc<Vec<u8>>) -> PathBuf {
        let path = self.folder.new_path();
        let file = path.clone();
        self.queue(move |folder| {
            if let Err(error) = folder.write(&file, &prefix, &state) {
                tracing::warn!("cannot keep a prefix in {}: {error}", folder.dir.display());
            }
        });
        path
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
