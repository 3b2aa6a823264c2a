//! A child's end of the pipes to the server.
#![allow(unsafe_code)]

use std::{
    fmt::Display,
    fs::File,
    io::{self, Write},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::shared::{
    ipc::{BUILD_ID, Report, frame},
    os,
};

pub(super) struct Channel {
    frames: mpsc::Receiver<Vec<u8>>,
    pub output: Reporter,
}

/// Any thread may write whole frames to it.
#[derive(Clone)]
pub(super) struct Reporter(Arc<Mutex<File>>);

impl Reporter {
    pub(super) fn report(&self, report: Report) -> io::Result<()> {
        if report == Report::default() { Ok(()) } else { self.send(&report) }
    }

    /// Tells the server that this engine has not hung.
    pub(super) fn beat(&self) {
        _ = self.send(&Report::default());
    }

    pub(super) fn send(&self, value: &impl Serialize) -> io::Result<()> {
        self.0.lock().expect("no panic under this lock").write_all(&frame::encode(value)?)
    }
}

impl Channel {
    /// From here on, the process ends as soon as the server closes its input or dies.
    pub(super) fn open() -> io::Result<Self> {
        let output = Reporter(Arc::new(take_stdout()?.into()));
        output.send(&*BUILD_ID)?;
        let (sender, frames) = mpsc::channel();
        thread::Builder::new().name("channel".into()).spawn(move || {
            let mut input = io::stdin().lock();
            while frame::read(&mut input).is_ok_and(|frame| sender.send(frame).is_ok()) {}
            // SAFETY: always safe. `exit` would run C++ destructors under threads that still compute.
            unsafe { libc::_exit(0) }
        })?;
        Ok(Self { frames, output })
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        frame::decode(&self.frames.recv().map_err(io::Error::other)?)
    }

    /// The same, but calls `meanwhile` if nothing has come for so long.
    pub(super) fn receive_after<T: DeserializeOwned>(
        &self,
        lull: Duration,
        meanwhile: impl FnOnce(),
    ) -> io::Result<T> {
        if let Ok(frame) = self.frames.recv_timeout(lull) {
            return frame::decode(&frame);
        }
        meanwhile();
        self.receive()
    }

    /// What has come, without waiting for more.
    pub(super) fn drain<T: DeserializeOwned>(&self) -> io::Result<Vec<T>> {
        self.frames.try_iter().map(|frame| frame::decode(&frame)).collect()
    }

    pub(super) fn answer(&mut self, result: Result<impl Serialize, impl Display>) -> io::Result<()> {
        self.output.send(&result.map_err(|error| error.to_string()))
    }

    /// Gives the value, or sends the error to the server as the answer.
    pub(super) fn or_refuse<T>(&mut self, result: Result<T, impl Display>) -> io::Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.answer(Err::<(), _>(error)).map(|()| None),
        }
    }
}

/// Keeps the output pipe for frames alone, and sends what libraries print to standard error.
fn take_stdout() -> io::Result<File> {
    let pipe = os::clone_stdout()?;
    // SAFETY: both descriptors are open for the life of the process, and no Rust value owns them.
    if unsafe { libc::dup2(2, 1) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(pipe)
}
