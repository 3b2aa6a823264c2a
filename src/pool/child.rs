//! The server's end of a child process. Errors here are causes, worded for the user.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{self, ChildStderr, ChildStdin, ChildStdout},
    task::JoinHandle,
    time::timeout,
};

use crate::{
    platform,
    protocol::{Assignment, Module, Runtime, frame},
};

/// How long a child that has closed its pipe gets to end by itself, so that its own status is seen.
const EXIT_GRACE: Duration = Duration::from_secs(2);
const LOOK_LIMIT: Duration = Duration::from_secs(180);

#[derive(Clone)]
pub(super) struct Launcher {
    program: Arc<PathBuf>,
    logs_json: bool,
}

impl Launcher {
    pub(super) fn new(program: PathBuf, logs_json: bool) -> Self {
        Self { program: Arc::new(program), logs_json }
    }

    /// Starts a child that only looks at a file, and gives its first answer. One that dies is started once more.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        assignment: &Assignment,
    ) -> Result<(Child, Result<T, String>), String> {
        let attempt = async || {
            let mut child = self.start(assignment).await?;
            child.answer().await.map(|answer| (child, answer))
        };
        let attempts =
            async { if let Ok(answered) = attempt().await { Ok(answered) } else { attempt().await } };
        timeout(LOOK_LIMIT, attempts)
            .await
            .map_err(|_| format!("the worker did not answer within {LOOK_LIMIT:?}"))?
    }

    pub(super) async fn start(&self, assignment: &Assignment) -> Result<Child, String> {
        let mut command = process::Command::new(&*self.program);
        // A fetch draws progress bars, so it keeps the terminal.
        let stderr =
            if matches!(assignment, Assignment::Fetch { .. }) { Stdio::inherit() } else { Stdio::piped() };
        command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr).kill_on_drop(true);
        command.env("SNAPSERVE_LOG_FORMAT", if self.logs_json { "json" } else { "text" });
        // On an abort ggml would start a debugger, and bury the reason under its output.
        command.env("GGML_NO_BACKTRACE", "1");
        // Every step streams all the weights, and huge pages spare most of its TLB misses.
        if matches!(assignment, Assignment::Generate(_)) && std::env::var_os("GLIBC_TUNABLES").is_none() {
            command.env("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1");
        }
        // ggml would load that library into every child.
        command.env_remove("GGML_BACKEND_PATH");
        if let Some(dir) = npu_code(assignment).filter(|_| std::env::var_os("ADSP_LIBRARY_PATH").is_none()) {
            command.env("ADSP_LIBRARY_PATH", dir);
        }
        command.env_remove("SNAPSERVE_API_KEY").env_remove("SNAPSERVE_ADMIN_KEY");
        platform::shield_from_interrupts(&mut command);

        let mut process =
            command.spawn().map_err(|error| format!("cannot start {}: {error}", self.program.display()))?;
        if let Some(pid) = process.id() {
            platform::offer_to_oom_killer(pid);
            platform::keep_memory_out_of_core_dumps(pid);
        }
        // llama.cpp prints the whole of a grammar that it cannot parse, and parts of messages.
        let is_private = matches!(assignment, Assignment::Prepare { .. });
        let mut child = Child {
            input: Input(process.stdin.take().expect("it is piped")),
            output: Output(BufReader::new(process.stdout.take().expect("it is piped"))),
            last_words: process
                .stderr
                .take()
                .map(|stderr| tokio::spawn(relay(stderr, self.logs_json, is_private))),
            process,
        };
        child.input.send(assignment).await.map_err(|error| format!("cannot write to the worker: {error}"))?;
        Ok(child)
    }
}

/// The folder in which FastRPC is to look for the code that runs on the NPU.
fn npu_code(assignment: &Assignment) -> Option<PathBuf> {
    match assignment {
        Assignment::Generate(spec) if spec.runtime == Runtime::Qairt => {
            platform::genie_library().parent().filter(|dir| dir.is_absolute()).map(PathBuf::from)
        }
        Assignment::Generate(spec) if spec.lanes().iter().any(|lane| lane.has(Module::Hexagon)) => {
            Some(platform::modules_dir())
        }
        Assignment::ProbeBackend { backend, .. } if backend.module == Module::Hexagon => {
            Some(platform::modules_dir())
        }
        _ => None,
    }
}

/// Dropping it kills the process.
pub(super) struct Child {
    pub input: Input,
    pub output: Output,
    process: process::Child,
    last_words: Option<JoinHandle<String>>,
}

pub(super) struct Input(ChildStdin);

impl Input {
    pub(super) async fn send(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.0.write_all(&frame::encode(value)?).await
    }
}

pub(super) struct Output(BufReader<ChildStdout>);

impl Output {
    /// Not cancel-safe.
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        frame::decode(&frame::read_async(&mut self.0).await?)
    }
}

impl Child {
    pub(super) fn pid(&self) -> Option<u32> {
        self.process.id()
    }

    /// The child's next answer, or, as the outer error, how it died.
    pub(super) async fn answer<T: DeserializeOwned>(&mut self) -> Result<Result<T, String>, String> {
        match self.output.receive().await {
            Ok(answer) => Ok(answer),
            Err(_) => Err(self.cause_of_death().await),
        }
    }

    /// Returns once the process is gone, and its memory with it.
    pub(super) async fn kill(&mut self) {
        _ = self.process.kill().await;
    }

    /// For a child whose pipe has failed: its exit status, and the last line that it printed.
    pub(super) async fn cause_of_death(&mut self) -> String {
        let Ok(Ok(status)) = timeout(EXIT_GRACE, self.process.wait()).await else {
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

/// Copies a child's standard error to ours, and gives its last line. What `is_private` is logged only
/// where prompts are.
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
            last = line.rsplit("llama.cpp/").next().unwrap_or_default().trim().into();
        }
    }
    last
}
