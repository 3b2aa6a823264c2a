//! The two ends of a queued job: the client's ticket, and the timeline that the driver writes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;

use super::{
    PoolError,
    driver::{Handle, Tracked},
};
use crate::{
    metrics::EngineMetrics,
    protocol::{Completion, Job, JobId},
    scheduler::EngineId,
};

#[derive(Debug)]
pub(crate) enum Progress {
    /// Never empty.
    Text(String),
    Finished(Outcome),
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Outcome {
    pub completion: Completion,
    /// From queueing to the start of prefill, any load included.
    pub queue_time: Duration,
    /// From the request's arrival.
    pub time_to_first_token: Duration,
}

/// Dropping it cancels the job, wherever it is.
pub(crate) struct Ticket {
    id: JobId,
    driver: Handle,
    /// Unbounded, so that a slow reader never holds up the batch. The token limit bounds it.
    progress: mpsc::UnboundedReceiver<Result<Progress, PoolError>>,
}

impl Ticket {
    /// The job is left out of the metrics if there are none.
    pub(super) async fn submit(
        driver: &Handle,
        id: JobId,
        engine: EngineId,
        job: Job,
        arrived: Instant,
        metrics: Option<Arc<EngineMetrics>>,
    ) -> Result<Self, PoolError> {
        let (client, progress) = mpsc::unbounded_channel();
        // Made first, so that a client that leaves during the wait below still cancels.
        let ticket = Self { id, driver: driver.clone(), progress };
        let timeline = Timeline {
            client,
            metrics,
            arrived,
            queued: Instant::now(),
            queue_time: Duration::ZERO,
            time_to_first_token: Duration::ZERO,
            last_token: None,
        };
        driver.submit(id, engine, Tracked { job, timeline }).await?;
        Ok(ticket)
    }

    /// Must not be called again after `Finished` or an error.
    pub(crate) async fn next(&mut self) -> Result<Progress, PoolError> {
        self.progress.recv().await.expect("the driver ends every job that is not cancelled")
    }

    /// Waits for the whole reply.
    pub(crate) async fn finish(mut self) -> Result<(String, Outcome), PoolError> {
        let mut reply = String::new();
        loop {
            match self.next().await? {
                Progress::Text(text) => reply += &text,
                Progress::Finished(outcome) => return Ok((reply, outcome)),
            }
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.driver.cancel(self.id);
    }
}

/// Passes a job's events to its client, and times them for the metrics.
pub(super) struct Timeline {
    client: mpsc::UnboundedSender<Result<Progress, PoolError>>,
    metrics: Option<Arc<EngineMetrics>>,
    arrived: Instant,
    queued: Instant,
    queue_time: Duration,
    time_to_first_token: Duration,
    last_token: Option<Instant>,
}

impl Timeline {
    pub(super) fn started(&mut self) {
        self.queue_time = self.queued.elapsed();
        self.record(|metrics| metrics.queue_time.observe(self.queue_time.as_secs_f64()));
    }

    pub(super) fn token(&mut self, text: String) {
        let now = Instant::now();
        if let Some(last) = self.last_token.replace(now) {
            self.record(|metrics| metrics.inter_token_latency.observe((now - last).as_secs_f64()));
        } else {
            self.time_to_first_token = now - self.arrived;
            self.record(|metrics| {
                metrics.time_to_first_token.observe(self.time_to_first_token.as_secs_f64())
            });
        }
        self.record(|metrics| metrics.generation_tokens.inc());
        if !text.is_empty() {
            _ = self.client.send(Ok(Progress::Text(text)));
        }
    }

    pub(super) fn finished(&self, completion: Completion) {
        self.record(|metrics| metrics.record(&completion, self.arrived.elapsed()));
        let outcome = Outcome {
            completion,
            queue_time: self.queue_time,
            time_to_first_token: self.time_to_first_token,
        };
        _ = self.client.send(Ok(Progress::Finished(outcome)));
    }

    pub(super) fn failed(&self, error: PoolError) {
        self.record(|metrics| metrics.failures.inc());
        _ = self.client.send(Err(error));
    }

    pub(super) fn cancelled(&self) {
        self.record(|metrics| metrics.cancellations.inc());
    }

    fn record(&self, record: impl FnOnce(&EngineMetrics)) {
        if let Some(metrics) = &self.metrics {
            record(metrics);
        }
    }
}
