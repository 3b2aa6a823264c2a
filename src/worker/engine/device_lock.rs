//! The lock that lets only one engine at a time compute on a device. An engine holds it for one step.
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

use fs4::FileExt;

const HEARTBEAT: Duration = Duration::from_millis(250);

pub(crate) struct DeviceLock(Vec<Unit>);

/// The lock of one piece of hardware.
struct Unit {
    /// Held by the engine that goes next, so that the one computing cannot take the lock twice in a row.
    next: File,
    current: File,
}

pub(crate) struct DeviceGuard<'a>(&'a DeviceLock);

impl DeviceLock {
    /// The units must be sorted, so that no two engines each hold what the other waits for.
    pub(crate) fn open(dir: &Path, units: &[String]) -> io::Result<Self> {
        // A cleaner of temporary files may have removed it since the server started.
        std::fs::create_dir_all(dir)?;
        let open = |unit| {
            let lock = |role| File::create(dir.join(format!("{unit}.{role}")));
            Ok(Unit { next: lock("next")?, current: lock("current")? })
        };
        units.iter().map(open).collect::<io::Result<_>>().map(Self)
    }

    /// Calls `heartbeat` while it waits, so that this engine is not taken for the one that has hung.
    pub(crate) fn acquire(&self, heartbeat: impl Fn() + Sync) -> io::Result<DeviceGuard<'_>> {
        for unit in &self.0 {
            lock(&unit.next, &heartbeat)?;
            lock(&unit.current, &heartbeat)?;
            FileExt::unlock(&unit.next)?;
        }
        Ok(DeviceGuard(self))
    }
}

fn lock(file: &File, heartbeat: &(impl Fn() + Sync)) -> io::Result<()> {
    FileExt::try_lock(file).or_else(|_| {
        thread::scope(|scope| {
            let (_waiting, waited) = mpsc::channel::<()>();
            scope.spawn(move || {
                while waited.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    heartbeat();
                }
            });
            FileExt::lock(file)
        })
    })
}

impl Drop for DeviceGuard<'_> {
    fn drop(&mut self) {
        for unit in &self.0.0 {
            _ = FileExt::unlock(&unit.current);
        }
    }
}
