//! A child's end of the pipes to the server.

use std::{
    fmt::Display,
    fs::File,
    io::{self, BufReader, Write},
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};

use super::system;
use crate::shared::{
    ipc::{BUILD_ID, Report, frame},
    os,
};

pub(super) struct Channel {
    frames: mpsc::Receiver<Vec<u8>>,
    pub output: Reporter,
}

/// The pipe to the server. Any thread may write whole frames to it.
#[derive(Clone)]
pub(crate) struct Reporter(Arc<Mutex<File>>);

impl Reporter {
    /// Sends a report, unless it is empty.
    pub(super) fn report(&self, report: Report) -> io::Result<()> {
        if report == Report::default() { Ok(()) } else { self.send(&report) }
    }

    /// Tells the server that this engine has not hung.
    pub(super) fn heartbeat(&self) {
        _ = self.send(&Report::default());
    }

    pub(super) fn send(&self, value: &impl Serialize) -> io::Result<()> {
        self.0.lock().expect("no panic under this lock").write_all(&frame::encode(value)?)
    }
}

impl Channel {
    /// From here on, the process ends as soon as the server closes its input or dies.
    pub(super) fn open() -> io::Result<Self> {
        // Libraries print on standard output, and the pipe is for frames alone.
        let output = Reporter(Arc::new(os::clone_stdout()?.into()));
        system::redirect_stdout_to_stderr()?;
        let mut input = BufReader::new(os::clone_stdin()?);
        system::redirect_stdin_to_nothing()?;
        output.send(&*BUILD_ID)?;
        let (sender, frames) = mpsc::channel();
        thread::Builder::new().name("channel".into()).spawn(move || {
            while frame::read(&mut input).is_ok_and(|frame| sender.send(frame).is_ok()) {}
            system::exit_now()
        })?;
        Ok(Self { frames, output })
    }

    pub(super) fn receive<T: DeserializeOwned>(&self) -> io::Result<T> {
        frame::decode(&self.frames.recv().map_err(io::Error::other)?)
    }

    /// The next frame, if one comes within `time`.
    pub(super) fn receive_within<T: DeserializeOwned>(&self, time: Duration) -> io::Result<Option<T>> {
        self.frames.recv_timeout(time).ok().map(|frame| frame::decode(&frame)).transpose()
    }

    /// The frames that have come, without waiting for more.
    pub(super) fn drain<T: DeserializeOwned>(&self) -> io::Result<Vec<T>> {
        self.frames.try_iter().map(|frame| frame::decode(&frame)).collect()
    }

    pub(super) fn answer(&self, result: Result<impl Serialize, impl Display>) -> io::Result<()> {
        self.output.send(&result.map_err(|error| error.to_string()))
    }

    pub(super) fn succeed(&self, value: impl Serialize) -> io::Result<()> {
        self.answer(Ok::<_, String>(value))
    }

    /// Gives the value, or sends the error to the server as the answer.
    pub(super) fn or_refuse<T>(&self, result: Result<T, impl Display>) -> io::Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(error) => self.answer(Err::<(), _>(error)).map(|()| None),
        }
    }
}
