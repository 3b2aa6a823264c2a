//! `snapserve stdio`: the routes as lines of JSON on standard input and output, for the Kotlin SDK.
//!
//! docs/internals/architecture.md describes the lines.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, Write},
    pin::pin,
    sync::mpsc as std_mpsc,
    thread,
};

use anyhow::Result;
use futures_util::{Stream, StreamExt};
use serde::Deserialize;
use serde_json::{json, value::RawValue};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use super::{parent, serve::ServerSettings};
use crate::{
    host::http::{Answered, Ending, InProcess},
    shared::os::StopSignals,
};

#[derive(clap::Args)]
pub(super) struct Stdio {
    #[command(flatten)]
    settings: ServerSettings,
}

/// A line of the input: a request, or the cancellation of one.
#[derive(Deserialize)]
struct Order {
    id: u64,
    #[serde(default)]
    cancel: bool,
    #[serde(default)]
    method: String,
    #[serde(default)]
    path: String,
    body: Option<Box<RawValue>>,
}

/// Takes pieces of answers, each with its request's id. The answer to a line that cannot be read has none.
type Output = std_mpsc::Sender<(Option<u64>, Answered)>;

impl Stdio {
    pub(super) async fn run(self, logs_json: &mut bool) -> Result<()> {
        let mut input = Input::open()?;
        let open = async { Ok(InProcess::open(self.settings.apply(logs_json)?).await?) };
        let api = tokio::select! {
            opened = open => opened.inspect_err(parent::report_failure)?,
            () = input.ended() => return Ok(()),
        };
        parent::report_ready(json!({}));

        let (output, pieces) = std_mpsc::channel();
        let writer = thread::spawn(move || write_lines(pieces));
        let mut requests = Requests { output, cancels: HashMap::new(), tasks: JoinSet::new() };
        while let Some(order) = input.next().await {
            requests.take(order, &api);
        }
        api.close().await;
        requests.tasks.join_all().await;
        drop(requests.output);
        Ok(writer.join().expect("writing does not panic")?)
    }
}

/// The orders on standard input, until it closes or a signal asks the process to stop.
struct Input {
    orders: mpsc::UnboundedReceiver<serde_json::Result<Order>>,
    /// Those that came while the models were loading.
    early: VecDeque<serde_json::Result<Order>>,
    signals: StopSignals,
}

impl Input {
    fn open() -> io::Result<Self> {
        let (sender, orders) = mpsc::unbounded_channel();
        thread::spawn(move || {
            let lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
            for line in lines.filter(|line| !line.trim_ascii().is_empty()) {
                _ = sender.send(serde_json::from_slice(&line));
            }
        });
        Ok(Self { orders, early: VecDeque::new(), signals: StopSignals::new()? })
    }

    async fn next(&mut self) -> Option<serde_json::Result<Order>> {
        match self.early.pop_front() {
            Some(order) => Some(order),
            None => self.receive().await,
        }
    }

    /// Keeps the orders that come before the end.
    async fn ended(&mut self) {
        while let Some(order) = self.receive().await {
            self.early.push_back(order);
        }
    }

    async fn receive(&mut self) -> Option<serde_json::Result<Order>> {
        tokio::select! {
            order = self.orders.recv() => order,
            _ = self.signals.next() => None,
        }
    }
}

/// The requests that are being answered.
struct Requests {
    output: Output,
    /// Dropping a sender cancels its request.
    cancels: HashMap<u64, oneshot::Sender<()>>,
    tasks: JoinSet<()>,
}

impl Requests {
    fn take(&mut self, order: serde_json::Result<Order>, api: &InProcess) {
        self.cancels.retain(|_, cancel| !cancel.is_closed());
        while self.tasks.try_join_next().is_some() {}
        match order {
            Err(cause) => self.refuse(format!("the line is not a request: {cause}")),
            Ok(Order { id, cancel: true, .. }) => _ = self.cancels.remove(&id),
            Ok(Order { id, .. }) if self.cancels.contains_key(&id) => {
                self.refuse(format!("the id {id} belongs to a request that has not ended"));
            }
            Ok(Order { id, method, path, body, .. }) => {
                let body = body.map(|body| body.get().into()).unwrap_or_default();
                let (cancel, cancelled) = oneshot::channel();
                self.cancels.insert(id, cancel);
                self.tasks.spawn(relay(
                    id,
                    api.request(&method, &path, body, cancelled),
                    self.output.clone(),
                ));
            }
        }
    }

    fn refuse(&self, cause: String) {
        _ = self.output.send((None, Answered::End(Ending::refused(cause))));
    }
}

async fn relay(id: u64, answer: impl Stream<Item = Answered>, output: Output) {
    let mut answer = pin!(answer);
    while let Some(piece) = answer.next().await {
        _ = output.send((Some(id), piece));
    }
}

fn write_lines(pieces: std_mpsc::Receiver<(Option<u64>, Answered)>) -> io::Result<()> {
    for (id, piece) in pieces {
        let id = json!(id);
        let line = match piece {
            Answered::Event(event) => format!("{{\"id\":{id},\"event\":{event}}}\n"),
            Answered::End(Ending { status, body }) => {
                format!("{{\"id\":{id},\"status\":{status},\"body\":{body}}}\n")
            }
        };
        io::stdout().write_all(line.as_bytes())?;
    }
    Ok(())
}
