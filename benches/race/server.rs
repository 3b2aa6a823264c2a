//! A server's process, and the requests that both kinds take.

use std::{
    fs,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use reqwest::blocking::{Client, Response};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::CONTEXT;

pub(crate) struct Server {
    process: Child,
    url: String,
    client: Client,
    /// Its data and its log.
    dir: TempDir,
}

pub(crate) struct Reply {
    pub prompt_tokens: f64,
    pub tokens: f64,
    /// Seconds from sending to the first text, and to the last.
    pub first: f64,
    pub last: f64,
}

impl Server {
    pub(crate) fn snapserve(program: &Path, model: &Path, kernels: &str) -> Result<Self> {
        Self::start(program, |command, port| {
            command.arg("serve").arg(model).args(["--host", &format!("127.0.0.1:{port}"), "--nctx", CONTEXT]);
            command.args(["--compute", "cpu", "--spec-type", "none", "--kernels", kernels]);
        })
    }

    pub(crate) fn llama(program: &Path, model: &Path, flash_attention: &str) -> Result<Self> {
        Self::start(program, |command, port| {
            command.arg("-m").arg(model).args([
                "--port",
                &port.to_string(),
                "-c",
                CONTEXT,
                "-fa",
                flash_attention,
            ]);
        })
    }

    fn start(program: &Path, arguments: impl Fn(&mut Command, u16)) -> Result<Self> {
        let (port, dir) = (TcpListener::bind("127.0.0.1:0")?.local_addr()?.port(), TempDir::new()?);
        let mut command = Command::new(program);
        arguments(&mut command, port);
        command
            .env("SNAPSERVE_DATA_DIR", dir.path())
            .stdout(Stdio::null())
            .stderr(fs::File::create(dir.path().join("log"))?);
        #[expect(clippy::disallowed_methods, reason = "the race runs on Linux, and over loopback")]
        let client = Client::builder().no_proxy().timeout(None).build()?;
        let process = command.spawn().with_context(|| format!("cannot start {}", program.display()))?;
        let mut server = Self { process, url: format!("http://127.0.0.1:{port}/v1"), client, dir };
        while server.chat("Hello", 4).is_err() {
            ensure!(
                server.process.try_wait()?.is_none(),
                "{}",
                fs::read_to_string(server.dir.path().join("log"))?
            );
            thread::sleep(Duration::from_millis(200));
        }
        Ok(server)
    }

    pub(crate) fn post(&self, route: &str, body: &Value) -> Result<Response> {
        let response = self.client.post(format!("{}/{route}", self.url)).json(body).send()?;
        ensure!(response.status().is_success(), "{}", response.text()?);
        Ok(response)
    }

    /// Streamed and greedy, and always to the limit.
    pub(crate) fn chat(&self, question: &str, limit: usize) -> Result<Reply> {
        let body = json!({"messages": [{"role": "user", "content": question}], "max_tokens": limit, "temperature": 0,
            "ignore_eos": true, "stream": true, "stream_options": {"include_usage": true}});
        let (sent, mut arrivals, mut usage) = (Instant::now(), Vec::new(), Value::Null);
        for line in BufReader::new(self.post("chat/completions", &body)?).lines() {
            let Some(Ok(chunk)) = line?.strip_prefix("data: ").map(str::parse::<Value>) else { continue };
            ensure!(chunk["error"].is_null(), "{chunk}");
            let choice = &chunk["choices"][0];
            if choice["delta"]["content"].as_str().is_some_and(|text| !text.is_empty())
                || choice["finish_reason"].is_string()
            {
                arrivals.push(sent.elapsed().as_secs_f64());
            }
            usage = chunk["usage"].clone();
        }
        let count = |name: &str| usage[name].as_f64().context("the stream ended with no usage");
        let (&first, &last) = arrivals.first().zip(arrivals.last()).context("the stream had no reply")?;
        Ok(Reply { prompt_tokens: count("prompt_tokens")?, tokens: count("completion_tokens")?, first, last })
    }

    /// The sum of the most that it and each of its children have had resident. Linux alone says.
    pub(crate) fn peak_memory(&self) -> u64 {
        let peak = |process: fs::DirEntry| {
            let status = fs::read_to_string(process.path().join("status")).ok()?;
            let field = |name| {
                status
                    .lines()
                    .find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse::<u64>().ok())
            };
            [field("Pid:")?, field("PPid:")?]
                .contains(&self.process.id().into())
                .then_some(field("VmHWM:")? << 10)
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(peak).sum()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
