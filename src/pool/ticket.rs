//! The two ends of a queued job: the client's ticket, and the timeline that the driver writes.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use tokio::sync::mpsc;
use tracing::Span;

use super::{
    Plan, PoolError,
    driver::{Handle, Tracked},
};
use crate::{
    metrics::EngineMetrics,
    protocol::{Completion, Job, JobId, Lane, Part, Readout, Tier},
    scheduler::Route,
};

#[derive(Debug)]
pub(crate) enum Progress {
    Part(Part),
    Readout(Readout),
    Finished(Outcome),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Outcome {
    pub completion: Completion,
    /// From queueing to the start of prefill, any load included.
    pub queue_time: Duration,
    /// From the request's arrival.
    pub time_to_first_token: Duration,
    /// Of a split job: saving and restoring its sequence, which is part of its prefill.
    pub move_time: Option<Duration>,
}

/// Where a job runs. That is settled by its first token.
#[derive(Debug, Clone)]
pub(crate) struct Placement {
    pub model: String,
    /// Such as `gpu`, or `gpu+cpu` for a split.
    pub device: String,
    pub route: Route,
    /// Of a split, the first that is not the CPU.
    pub lane: Lane,
    /// What is done otherwise than was asked.
    pub warnings: Vec<String>,
}

enum Update {
    Placed(Placement),
    Progress(Result<Progress, PoolError>),
}

/// Dropping it cancels the job, wherever it is.
pub(crate) struct Ticket {
    pub(super) id: JobId,
    driver: Handle,
    /// Unbounded, so that a slow reader never holds up the batch. The token limit bounds it.
    updates: mpsc::UnboundedReceiver<Update>,
    placement: Option<Placement>,
}

impl Ticket {
    pub(super) async fn submit(
        driver: &Handle,
        id: JobId,
        plan: &Plan,
        job: Job,
        arrived: Instant,
        beside: Option<JobId>,
    ) -> Result<Self, PoolError> {
        let (client, updates) = mpsc::unbounded_channel();
        // Made first, so that a client that leaves during the wait below still cancels.
        let ticket = Self { id, driver: driver.clone(), updates, placement: None };
        let timeline = Timeline {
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
            has_readouts: false,
        };
        driver
            .submit(id, Tracked::new(job, plan.routes.clone(), plan.warnings.clone(), timeline, beside))
            .await?;
        Ok(ticket)
    }

    /// Must not be called again after `Finished` or an error.
    pub(crate) fn poll_next(&mut self, context: &mut Context) -> Poll<Result<Progress, PoolError>> {
        loop {
            match ready!(self.updates.poll_recv(context))
                .expect("the driver ends every job that is not cancelled")
            {
                Update::Placed(placement) => self.placement = Some(placement),
                Update::Progress(progress) => return Poll::Ready(progress),
            }
        }
    }

    /// The same.
    pub(crate) async fn next(&mut self) -> Result<Progress, PoolError> {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// Must not be called before the job has given something.
    pub(crate) fn placement(&self) -> &Placement {
        self.placement.as_ref().expect("a job is placed before anything else happens to it")
    }

    /// Waits for the end, and gives the job's readouts but not its text.
    pub(crate) async fn finish(&mut self) -> Result<(Vec<Readout>, Outcome), PoolError> {
        let mut readouts = Vec::new();
        loop {
            match self.next().await? {
                Progress::Part(_) => {}
                Progress::Readout(readout) => readouts.push(readout),
                Progress::Finished(outcome) => return Ok((readouts, outcome)),
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.driver.cancel(self.id);
    }
}

/// Passes a job's events to its client, and times them for the metrics and the log.
pub(super) struct Timeline {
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
    has_readouts: bool,
}

impl Timeline {
    /// The job is left out of the metrics and the log if there are none.
    pub(super) fn placed(&mut self, placement: Placement, metrics: Option<Arc<EngineMetrics>>) {
        (self.metrics, self.started, self.moved) = (metrics, None, None);
        (self.place, self.tier) = ((placement.model.clone(), placement.device.clone()), Tier::Cells);
        self.record(|metrics| metrics.placements.inc());
        _ = self.client.send(Update::Placed(placement));
    }

    pub(super) fn started(&mut self) {
        if self.started.is_none() {
            self.started = Some(Instant::now());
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
        if let Some(last) = self.last_token.replace(now) {
            self.record(|metrics| metrics.inter_token_latency.observe((now - last).as_secs_f64()));
        } else {
            self.first_token = Some(now);
            self.record(|metrics| metrics.time_to_first_token.observe((now - self.arrived).as_secs_f64()));
        }
        self.record(|metrics| metrics.generation_tokens.inc());
        if !text.is_empty() {
            self.part(Part::Content(text));
        }
    }

    pub(super) fn part(&self, part: Part) {
        self.send(Ok(Progress::Part(part)));
    }

    pub(super) fn readout(&mut self, readout: Readout) {
        self.has_readouts = true;
        self.send(Ok(Progress::Readout(readout)));
    }

    /// Whether its client may have seen some of it.
    pub(super) fn has_output(&self) -> bool {
        self.first_token.is_some() || self.has_readouts
    }

    pub(super) fn finished(&self, mut completion: Completion) {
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
        self.send(Ok(Progress::Finished(outcome)));
    }

    pub(super) fn failed(&self, error: PoolError) {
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

    fn send(&self, progress: Result<Progress, PoolError>) {
        _ = self.client.send(Update::Progress(progress));
    }

    fn record(&self, record: impl FnOnce(&EngineMetrics)) {
        if let Some(metrics) = &self.metrics {
            record(metrics);
        }
    }
}
