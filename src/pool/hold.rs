//! The machine, kept for a benchmark.

use std::time::Instant;

use super::{Plan, Pool, PoolError, Ticket};
use crate::protocol::{Assignment, Job, JobId};

/// No job but its own runs, and no other engine loads, until it is dropped.
pub(crate) struct Hold<'a> {
    pool: &'a Pool,
    id: JobId,
}

impl Pool {
    /// Waits until every earlier job has ended. Later ones wait behind it meanwhile.
    pub(crate) async fn hold(&self) -> Result<Hold<'_>, PoolError> {
        // Made first, so that a client that leaves during the wait gives up its place.
        let hold = Hold { pool: self, id: self.next_id() };
        self.driver.hold(hold.id).await.map(|()| hold)
    }
}

impl Hold<'_> {
    /// Queues a benchmark's job, on the same engines as `first` if there is one.
    pub(crate) async fn submit(
        &self,
        plan: &Plan,
        job: Job,
        first: Option<&Ticket>,
        arrived: Instant,
    ) -> Result<Ticket, PoolError> {
        assert!(job.purpose.is_bench(), "any other job would wait for the hold to end");
        self.pool.queue(plan, job, arrived, first.map(|first| first.id)).await
    }

    /// The bytes a second at which the CPU reads memory. A child measures it, the first time.
    pub(crate) async fn bandwidth(&self) -> Option<f64> {
        let probe = async || self.pool.launcher.start(&Assignment::ProbeMemory).await?.answer().await?;
        let measure = async || {
            probe()
                .await
                .inspect_err(|cause| tracing::warn!("cannot measure the memory's speed: {cause}"))
                .ok()
        };
        *self.pool.bandwidth.get_or_init(measure).await
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.pool.driver.cancel(self.id);
    }
}
