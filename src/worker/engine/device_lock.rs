//! The lock that lets only one engine at a time compute on a device. An engine holds it for one step, and
//! gives way within a long one.
//!
//! ggml's threads spin at barriers. Two engines that compute at once on the same cores would each
//! spin while waiting for a thread that the other has displaced. File locks order the steps, and
//! the system frees them if their holder dies.

use std::{
    cell::Cell,
    fs::File,
    io,
    path::Path,
    sync::{
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

use fs4::FileExt;

use crate::worker::llama;

const HEARTBEAT: Duration = Duration::from_millis(250);
/// A computation that has had the device for so long lets those that wait go first. It is a little
/// longer than a step that is planned to keep streams flowing.
const LONGEST_TURN: Duration = Duration::from_millis(150);

/// The threads of this process that hold a lock.
static HOLDERS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct DeviceLock(Vec<Unit>);

/// The lock of one piece of hardware.
struct Unit {
    /// Held by the engine that goes next, so that the one computing cannot take the lock twice in a row.
    next: File,
    current: File,
}

pub(crate) struct DeviceGuard<'a> {
    lock: &'a DeviceLock,
    heartbeat: &'a (dyn Fn() + Sync),
    /// When its turn began.
    since: Cell<Instant>,
    /// The time that it has given to others.
    given: Cell<Duration>,
}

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
    pub(crate) fn acquire<'a>(&'a self, heartbeat: &'a (dyn Fn() + Sync)) -> io::Result<DeviceGuard<'a>> {
        self.take(heartbeat)?;
        Ok(DeviceGuard { lock: self, heartbeat, since: Instant::now().into(), given: Cell::default() })
    }

    fn take(&self, heartbeat: &(dyn Fn() + Sync)) -> io::Result<()> {
        for unit in &self.0 {
            lock(&unit.next, heartbeat)?;
            lock(&unit.current, heartbeat)?;
            FileExt::unlock(&unit.next)?;
        }
        HOLDERS.fetch_add(1, Relaxed);
        Ok(())
    }

    fn release(&self) {
        HOLDERS.fetch_sub(1, Relaxed);
        for unit in &self.0 {
            _ = FileExt::unlock(&unit.current);
        }
    }
}

fn lock(file: &File, heartbeat: &(dyn Fn() + Sync)) -> io::Result<()> {
    FileExt::try_lock(file).or_else(|_| {
        thread::scope(|scope| {
            let (_waiting, waited) = mpsc::channel::<()>();
            scope.spawn(move || {
                while waited.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
                    // If another thread of this engine is computing, it is for that one to show that it has not hung.
                    if HOLDERS.load(Relaxed) == 0 {
                        heartbeat();
                    }
                }
            });
            FileExt::lock(file)
        })
    })
}

impl DeviceGuard<'_> {
    /// Runs `compute`, which gives way whenever its turn is up. A projector also stops once nobody `wants` its result.
    pub(crate) fn in_turns<T>(&self, wants: impl Fn() -> bool, compute: impl FnOnce() -> T) -> T {
        let mut pause = || {
            if self.since.get().elapsed() > LONGEST_TURN {
                self.give_way();
            }
            wants()
        };
        llama::with_pauses(&mut pause, compute)
    }

    /// A clock that stands still while others have the device.
    pub(crate) fn clock(&self) -> Instant {
        Instant::now() - self.given.get()
    }

    fn give_way(&self) {
        let began = Instant::now();
        self.lock.release();
        (self.heartbeat)();
        self.lock.take(self.heartbeat).expect("the files have been locked before");
        self.since.set(Instant::now());
        self.given.set(self.given.get() + began.elapsed());
    }
}

impl Drop for DeviceGuard<'_> {
    fn drop(&mut self) {
        self.lock.release();
    }
}
