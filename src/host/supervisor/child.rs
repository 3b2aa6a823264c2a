//! The server's end of a child process. Errors here are causes, worded for the user.

use std::{
    io::{self, Write},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    process::{self, ChildStderr},
    runtime::Handle,
    sync::watch,
    task::JoinHandle,
};

use crate::{
    host::{aside, patience::within},
    shared::ipc::{BUILD_ID, frame},
};

/// How long a child that has closed its pipe gets to end by itself, so that its own status is seen.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// A larger frame is decoded on another thread.
const LARGE_FRAME: usize = 256 << 10;

/// Dropping it kills the process.
pub(super) struct Child {
    pub input: Input,
    pub output: Output,
    /// The fake worker of the tests has none.
    process: Option<Process>,
    last_words: Option<JoinHandle<String>>,
    /// Whether it has shown that it is of the same build.
    has_greeted: bool,
}

/// A process that counts as running until its status has been collected. A program that embeds the server may
/// outlive the runtime, and would be left with a zombie otherwise.
pub(super) struct Process(Option<(process::Child, Running)>);

/// The launcher has the sender, and so knows when the last of these is gone.
pub(super) type Running = watch::Receiver<()>;

impl Process {
    pub(super) fn new(process: process::Child, running: Running) -> Self {
        Self(Some((process, running)))
    }

    fn get(&mut self) -> &mut process::Child {
        &mut self.0.as_mut().expect("only `drop` takes it").0
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let (Some((mut process, running)), Ok(runtime)) = (self.0.take(), Handle::try_current()) else {
            return;
        };
        _ = process.start_kill();
        runtime.spawn(async move {
            _ = process.wait().await;
            drop(running);
        });
    }
}

pub(super) struct Input(Box<dyn AsyncWrite + Send + Unpin>);

impl Input {
    pub(super) async fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.send_frame(&frame::encode(value)?).await
    }

    pub(super) async fn send_frame(&mut self, frame: &[u8]) -> io::Result<()> {
        self.0.write_all(frame).await
    }
}

/// What a child can send.
pub(crate) trait Answer: DeserializeOwned + Send + 'static {}

impl<T: DeserializeOwned + Send + 'static> Answer for T {}

pub(super) struct Output(BufReader<Box<dyn AsyncRead + Send + Unpin>>);

impl Output {
    /// Not cancel-safe.
    pub(super) async fn receive<T: Answer>(&mut self) -> io::Result<T> {
        let body = frame::read_async(&mut self.0).await?;
        if body.len() > LARGE_FRAME {
            aside::compute(move || frame::decode(&body)).await
        } else {
            frame::decode(&body)
        }
    }
}

impl Child {
    /// Takes over a process whose standard input and output are piped. Its standard error is logged if
    /// that is piped too, and if it `is_private`, only where prompts are.
    pub(super) fn of_process(mut process: Process, logs_json: bool, is_private: bool) -> Self {
        let pipes = Self::of_pipes(
            process.get().stdin.take().expect("it is piped"),
            process.get().stdout.take().expect("it is piped"),
        );
        let last_words =
            process.get().stderr.take().map(|stderr| tokio::spawn(relay(stderr, logs_json, is_private)));
        Self { process: Some(process), last_words, ..pipes }
    }

    pub(super) fn of_pipes(
        input: impl AsyncWrite + Send + Unpin + 'static,
        output: impl AsyncRead + Send + Unpin + 'static,
    ) -> Self {
        Self {
            input: Input(Box::new(input)),
            output: Output(BufReader::new(Box::new(output))),
            process: None,
            last_words: None,
            has_greeted: false,
        }
    }

    pub(super) fn pid(&self) -> Option<u32> {
        self.process.as_ref()?.0.as_ref()?.0.id()
    }

    /// The child's next answer, or, as the outer error, how it died.
    pub(super) async fn answer<T: Answer>(&mut self) -> Result<Result<T, String>, String> {
        if !self.has_greeted {
            self.check_build().await?;
        }
        match self.output.receive().await {
            Ok(answer) => Ok(answer),
            Err(_) => Err(self.cause_of_death().await),
        }
    }

    /// The program may have been replaced while the server runs, or be another version altogether.
    async fn check_build(&mut self) -> Result<(), String> {
        let Ok(theirs) = self.output.receive::<String>().await else {
            return Err(self.cause_of_death().await);
        };
        if theirs != *BUILD_ID {
            return Err(format!(
                "the worker is build {theirs:.40} of snapserve, and the server is build {}; restart the server \
                 after an upgrade, and give `worker_program` a binary of the same version",
                *BUILD_ID
            ));
        }
        self.has_greeted = true;
        Ok(())
    }

    /// Returns once the process is gone, and its memory with it.
    pub(super) async fn kill(&mut self) {
        if let Some(process) = &mut self.process {
            _ = process.get().kill().await;
        }
    }

    /// For a child whose pipe has failed: its exit status, and the last line that it printed.
    pub(super) async fn cause_of_death(&mut self) -> String {
        let Some(process) = &mut self.process else { return "the worker closed its pipe".into() };
        let Some(Ok(status)) = within(EXIT_GRACE, process.get().wait()).await else {
            self.kill().await;
            return "the worker stopped speaking the server's protocol".into();
        };
        let last_words = match self.last_words.take() {
            Some(relay) => relay.await.unwrap_or_default(),
            None => String::new(),
        };
        if last_words.is_empty() { status.to_string() } else { format!("{last_words} ({status})") }
    }
}

/// Copies a child's standard error to ours, and gives its last line.
async fn relay(stderr: ChildStderr, logs_json: bool, is_private: bool) -> String {
    let mut lines = BufReader::new(stderr).split(b'\n');
    let mut last = String::new();
    while let Ok(Some(line)) = lines.next_segment().await {
        let line = String::from_utf8_lossy(&line);
        if is_private {
            tracing::trace!(target: "prompts", "a preparer printed: {line}");
        } else if logs_json && !line.starts_with("{\"timestamp\"") {
            tracing::warn!("a worker printed: {line}");
        } else {
            _ = writeln!(io::stderr(), "{line}");
        }
        // A panic gives its reason, and then advice on backtraces.
        if !line.trim().is_empty() && !line.contains("RUST_BACKTRACE") {
            // ggml begins an abort with the whole path that its source had when it was built.
            last = line
                .replace("llama.cpp\\", "llama.cpp/")
                .rsplit("llama.cpp/")
                .next()
                .unwrap_or_default()
                .trim()
                .into();
        }
    }
    last
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_worker_of_the_same_build_is_listened_to() {
        let answer = async |build: &str| {
            let frames = [frame::encode(&build).unwrap(), frame::encode(&Ok::<_, String>(7_u8)).unwrap()];
            Child::of_pipes(tokio::io::sink(), io::Cursor::new(frames.concat())).answer::<u8>().await
        };
        assert_eq!(answer(&BUILD_ID).await, Ok(Ok(7)));
        let cause = answer("0.0.1+00000000").await.unwrap_err();
        assert!(cause.contains("build 0.0.1+00000000") && cause.contains("restart the server"), "{cause}");
    }
}
