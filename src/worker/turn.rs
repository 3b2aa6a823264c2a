//! Makes the engines of one device take turns, a step each.
//!
//! ggml's threads spin at barriers. Two engines that compute at once on the same cores would each
//! spin while waiting for a thread that the other has displaced. File locks order the steps, and
//! the system frees them if their holder dies.

use std::{
    fs::File,
    io,
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

const HEARTBEAT: Duration = Duration::from_millis(250);

pub(super) struct Turns(Vec<Unit>);

struct Unit {
    /// Held by the engine that goes next, so that the one computing cannot take two turns in a row.
    next: File,
    current: File,
}

pub(super) struct Turn<'a>(&'a Turns);

impl Turns {
    /// The units must be sorted, so that no two engines each hold what the other waits for.
    pub(super) fn open(dir: &Path, units: &[String]) -> io::Result<Self> {
        // A cleaner of temporary files may have removed it since the server started.
        std::fs::create_dir_all(dir)?;
        let open = |unit| {
            let lock = |role| File::create(dir.join(format!("{unit}.{role}")));
            Ok(Unit { next: lock("next")?, current: lock("current")? })
        };
        units.iter().map(open).collect::<io::Result<_>>().map(Self)
    }

    /// Calls `beat` while it waits, so that this engine is not taken for the one that has hung.
    pub(super) fn take(&self, beat: impl Fn() + Sync) -> io::Result<Turn<'_>> {
        for unit in &self.0 {
            lock(&unit.next, &beat)?;
            lock(&unit.current, &beat)?;
            unit.next.unlock()?;
        }
        Ok(Turn(self))
    }
}

fn lock(file: &File, beat: &(impl Fn() + Sync)) -> io::Result<()> {
    file.try_lock().or_else(|_| {
        thread::scope(|scope| {
            let (_waiting, waited) = mpsc::channel::<()>();
            scope.spawn(move || {
                while waited.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    beat();
                }
            });
            file.lock()
        })
    })
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.0.iter().for_each(|unit| _ = unit.current.unlock());
    }
}
