//! Makes the engines of one device take turns, a step each.
//!
//! ggml's threads spin at barriers. Two engines that compute at once on the same cores would each
//! spin while waiting for a thread that the other has displaced. File locks order the steps, and
//! the system frees them if their holder dies.

use std::{fs::File, io, path::Path};

pub(super) struct Turns {
    /// Held by the engine that goes next, so that the one computing cannot take two turns in a row.
    next: File,
    current: File,
}

pub(super) struct Turn<'a>(&'a File);

impl Turns {
    pub(super) fn open(dir: &Path) -> io::Result<Self> {
        // A cleaner of temporary files may have removed it since the server started.
        std::fs::create_dir_all(dir)?;
        Ok(Self { next: File::create(dir.join("next"))?, current: File::create(dir.join("current"))? })
    }

    pub(super) fn take(&self) -> io::Result<Turn<'_>> {
        self.next.lock()?;
        self.current.lock()?;
        self.next.unlock()?;
        Ok(Turn(&self.current))
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
