//! The driver's end of a job: passes its events to its client, and times them for the metrics and the log.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;
use tracing::Span;

use super::progress::{Outcome, Placement, Progress, Update};
use crate::{
    host::{
        error::Error,
        scheduler::Submission,
        telemetry::{EngineMetrics, Metrics},
    },
    shared::job::{Completion, Event, Part, Purpose, Tier},
};

pub(super) struct Timeline {
    client: mpsc::UnboundedSender<Update>,
    /// Only a client's request counts in the metrics and the log.
    is_counted: bool,
    metrics: Option<Arc<EngineMetrics>>,
    /// The log's span of the request that it is for.
    request: Span,
    model: String,
    device: String,
    /// Where its cached tokens were.
    tier: Tier,
    arrived: Instant,
    queued: Instant,
    started: Option<Instant>,
    /// The tokens that a split job's first engine had cached, and the time spent on the move.
    moved: Option<(usize, Duration)>,
    first_token: Option<Instant>,
    last_token: Option<Instant>,
    /// A reply that is not streamed is kept from the client until its end, so that it can be run again.
    withheld: Option<Vec<Progress>>,
    /// A job that is run again starts twice, but is one request to the metrics.
    has_ever_started: bool,
    has_ever_generated: bool,
}

impl Timeline {
    pub(super) fn new(client: mpsc::UnboundedSender<Update>, submission: &Submission) -> Self {
        Self {
            client,
            is_counted: submission.job.purpose() == Purpose::Answer,
            metrics: None,
            request: Span::current(),
            model: String::new(),
            device: String::new(),
            tier: Tier::Cells,
            arrived: submission.arrived,
            queued: Instant::now(),
            started: None,
            moved: None,
            first_token: None,
            last_token: None,
            withheld: (!submission.is_streamed).then(Vec::new),
            has_ever_started: false,
            has_ever_generated: false,
        }
    }

    /// The job begins, or begins again, so what it has done so far is forgotten.
    pub(super) fn placed(&mut self, placement: Placement, metrics: &Metrics) {
        self.metrics = self.is_counted.then(|| metrics.engine(&placement.model, &placement.device));
        self.model.clone_from(&placement.model);
        self.device.clone_from(&placement.device);
        self.tier = Tier::Cells;
        self.started = None;
        self.moved = None;
        self.first_token = None;
        self.last_token = None;
        if let Some(withheld) = &mut self.withheld {
            withheld.clear();
        }
        self.record(|metrics| metrics.placements.inc());
        _ = self.client.send(Update::Placed(placement));
    }

    pub(super) fn observe(&mut self, event: Event) {
        match event {
            Event::Started => self.started(),
            // A later recall is of what the job itself had computed, before it was preempted.
            Event::Recalled(tier) if self.first_token.is_none() => self.tier = tier,
            Event::Saved { cached_tokens, time } => self.moved = Some((cached_tokens, time)),
            Event::Restored { time } => {
                self.moved = self.moved.map(|(cached_tokens, saving)| (cached_tokens, saving + time));
            }
            Event::Token(text) => self.token(text),
            Event::Part(part) => self.pass_on(Progress::Part(part)),
            Event::Output(output) => self.pass_on(Progress::Output(output)),
            Event::Recalled(_)
            | Event::NotMoved(_)
            | Event::Failed(_)
            | Event::NotNumbers
            | Event::Finished(_) => {}
        }
    }

    fn started(&mut self) {
        self.started.get_or_insert_with(Instant::now);
        if !mem::replace(&mut self.has_ever_started, true) {
            self.record(|metrics| metrics.queue_time.observe(self.queued.elapsed().as_secs_f64()));
        }
    }

    fn token(&mut self, text: String) {
        let now = Instant::now();
        self.first_token.get_or_insert(now);
        if let Some(last) = self.last_token.replace(now) {
            self.record(|metrics| metrics.inter_token_latency.observe((now - last).as_secs_f64()));
        } else if !mem::replace(&mut self.has_ever_generated, true) {
            self.record(|metrics| metrics.time_to_first_token.observe((now - self.arrived).as_secs_f64()));
        }
        self.record(|metrics| metrics.generation_tokens.inc());
        if !text.is_empty() {
            self.pass_on(Progress::Part(Part::Content(text)));
        }
    }

    pub(super) fn finished(mut self, mut completion: Completion) {
        let started = self.started.expect("a job starts before it ends");
        // An embedding has no tokens.
        let first_token = self.first_token.unwrap_or_else(Instant::now);
        // The engine that finished a split job saw only the end of its prefill.
        if let Some((cached_tokens, _)) = self.moved {
            completion.cached_tokens = cached_tokens;
            completion.prefill = first_token - started;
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
                model = self.model,
                device = self.device,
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
        for progress in self.withheld.take().unwrap_or_default() {
            self.send(Ok(progress));
        }
        self.send(Ok(Progress::Finished(outcome)));
    }

    pub(super) fn failed(self, error: Error) {
        self.record(|metrics| {
            metrics.failures.inc();
            tracing::warn!(parent: &self.request, model = self.model, device = self.device, "failed");
        });
        self.send(Err(error));
    }

    pub(super) fn cancelled(self) {
        self.record(|metrics| {
            metrics.cancellations.inc();
            tracing::info!(parent: &self.request, model = self.model, device = self.device, "cancelled");
        });
    }

    fn pass_on(&mut self, progress: Progress) {
        match &mut self.withheld {
            Some(withheld) => withheld.push(progress),
            None => self.send(Ok(progress)),
        }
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
