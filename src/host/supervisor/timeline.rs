//! The driver's end of a job: passes its events to its client, and times them for the metrics and the log.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;
use tracing::Span;

use super::{Outcome, Placement, Progress, ticket::Update};
use crate::{
    host::{error::Error, telemetry::EngineMetrics},
    shared::job::{Completion, Output, Part, Tier},
};

pub(crate) struct Timeline {
    client: mpsc::UnboundedSender<Update>,
    metrics: Option<Arc<EngineMetrics>>,
    /// For the log: the request that it is for, and its model and device.
    request: Span,
    place: (String, String),
    /// Where its cached tokens were.
    tier: Tier,
    arrived: Instant,
    queued: Instant,
    started: Option<Instant>,
    /// Of a split job: the tokens that its first engine had cached, and the time spent on the move.
    moved: Option<(usize, Duration)>,
    first_token: Option<Instant>,
    last_token: Option<Instant>,
    /// What is kept from the client until the end.
    held: Option<Vec<Progress>>,
    has_output: bool,
    /// A job that is run again starts twice, but is one request to the metrics.
    has_ever_started: bool,
    has_ever_generated: bool,
}

impl Timeline {
    pub(super) fn new(client: mpsc::UnboundedSender<Update>, arrived: Instant, is_held_back: bool) -> Self {
        Self {
            client,
            metrics: None,
            request: Span::current(),
            place: Default::default(),
            tier: Tier::Cells,
            arrived,
            queued: Instant::now(),
            started: None,
            moved: None,
            first_token: None,
            last_token: None,
            held: is_held_back.then(Vec::new),
            has_output: false,
            has_ever_started: false,
            has_ever_generated: false,
        }
    }

    /// The job is left out of the metrics and the log if there are none.
    pub(super) fn placed(&mut self, placement: Placement, metrics: Option<Arc<EngineMetrics>>) {
        (self.metrics, self.started, self.moved) = (metrics, None, None);
        (self.place, self.tier) = ((placement.model.clone(), placement.device.clone()), Tier::Cells);
        (self.first_token, self.last_token) = (None, None);
        self.held.iter_mut().for_each(Vec::clear);
        self.record(|metrics| metrics.placements.inc());
        _ = self.client.send(Update::Placed(placement));
    }

    pub(super) fn started(&mut self) {
        self.started.get_or_insert_with(Instant::now);
        if !mem::replace(&mut self.has_ever_started, true) {
            self.record(|metrics| metrics.queue_time.observe(self.queued.elapsed().as_secs_f64()));
        }
    }

    /// A later recall is of what the job itself had computed, before it was preempted.
    pub(super) fn recalled(&mut self, tier: Tier) {
        if self.first_token.is_none() {
            self.tier = tier;
        }
    }

    pub(super) fn saved(&mut self, cached_tokens: usize, time: Duration) {
        self.moved = Some((cached_tokens, time));
    }

    pub(super) fn restored(&mut self, time: Duration) {
        self.moved = self.moved.map(|(cached_tokens, saving)| (cached_tokens, saving + time));
    }

    pub(super) fn token(&mut self, text: String) {
        let now = Instant::now();
        self.first_token.get_or_insert(now);
        if let Some(last) = self.last_token.replace(now) {
            self.record(|metrics| metrics.inter_token_latency.observe((now - last).as_secs_f64()));
        } else if !mem::replace(&mut self.has_ever_generated, true) {
            self.record(|metrics| metrics.time_to_first_token.observe((now - self.arrived).as_secs_f64()));
        }
        self.record(|metrics| metrics.generation_tokens.inc());
        if !text.is_empty() {
            self.part(Part::Content(text));
        }
    }

    pub(super) fn part(&mut self, part: Part) {
        self.pass_on(Progress::Part(part));
    }

    pub(super) fn output(&mut self, output: Output) {
        self.pass_on(Progress::Output(output));
    }

    /// Whether its client may have seen some of it.
    pub(super) fn has_output(&self) -> bool {
        self.has_output
    }

    pub(super) fn finished(&mut self, mut completion: Completion) {
        let started = self.started.expect("a job starts before it ends");
        // An embedding has no tokens.
        let first_token = self.first_token.unwrap_or_else(Instant::now);
        // The engine that finished a split job saw only the end of its prefill.
        if let Some((cached_tokens, _)) = self.moved {
            (completion.cached_tokens, completion.prefill) = (cached_tokens, first_token - started);
        }
        let outcome = Outcome {
            completion,
            queue_time: started - self.queued,
            time_to_first_token: first_token - self.arrived,
            move_time: self.moved.map(|(_, time)| time),
        };
        self.record(|metrics| {
            metrics.record(&completion, self.tier, self.arrived.elapsed());
            metrics.recent.record(&completion, outcome.queue_time, outcome.time_to_first_token);
            tracing::info!(
                parent: &self.request,
                model = self.place.0,
                device = self.place.1,
                finish_reason = completion.reason.as_str(),
                prompt_tokens = completion.prompt_tokens,
                cached_tokens = completion.cached_tokens,
                generated_tokens = completion.generated_tokens,
                queue_ms = outcome.queue_time.as_millis() as u64,
                ttft_ms = outcome.time_to_first_token.as_millis() as u64,
                decode_ms = completion.decode.as_millis() as u64,
                "finished"
            );
        });
        self.held.take().into_iter().flatten().for_each(|progress| self.send(Ok(progress)));
        self.send(Ok(Progress::Finished(outcome)));
    }

    pub(super) fn failed(&self, error: Error) {
        self.record(|metrics| {
            metrics.failures.inc();
            tracing::warn!(parent: &self.request, model = self.place.0, device = self.place.1, "failed");
        });
        self.send(Err(error));
    }

    pub(super) fn cancelled(&self) {
        self.record(|metrics| {
            metrics.cancellations.inc();
            tracing::info!(parent: &self.request, model = self.place.0, device = self.place.1, "cancelled");
        });
    }

    fn pass_on(&mut self, progress: Progress) {
        if let Some(held) = &mut self.held {
            return held.push(progress);
        }
        self.has_output = true;
        self.send(Ok(progress));
    }

    fn send(&self, progress: Result<Progress, Error>) {
        _ = self.client.send(Update::Progress(progress));
    }

    fn record(&self, record: impl FnOnce(&EngineMetrics)) {
        if let Some(metrics) = &self.metrics {
            record(metrics);
        }
    }
}
