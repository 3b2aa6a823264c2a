//! Time limits that a pause does not use up.
//!
//! After a laptop has slept, or the server was stopped with Ctrl-Z, every timer is overdue, and nobody has had a
//! chance to answer. So a limit is waited out in parts, and a pause of any length counts as one part.

use std::{pin::pin, time::Duration};

use tokio::time::{self, Instant};

pub(crate) const PARTS: u32 = 3;

/// What is left of a time limit that several waits share.
pub(crate) struct Patience {
    part: Duration,
    left: Duration,
}

impl Patience {
    pub(crate) fn new(limit: Duration) -> Self {
        Self { part: (limit / PARTS).max(Duration::from_millis(1)), left: limit }
    }

    pub(crate) fn extend(&mut self, time: Duration) {
        self.left = self.left.saturating_add(time);
    }

    /// `None` if the limit comes first.
    pub(crate) async fn wait<T>(&mut self, future: impl Future<Output = T>) -> Option<T> {
        let mut future = pin!(future);
        loop {
            let (part, began) = (self.part.min(self.left), Instant::now());
            let output = time::timeout(part, &mut future).await.ok();
            self.left -= began.elapsed().min(part);
            if output.is_some() || self.left.is_zero() {
                return output;
            }
        }
    }
}

/// `None` if the limit comes first.
pub(crate) async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Option<T> {
    Patience::new(limit).wait(future).await
}

pub(crate) async fn run_out(limit: Duration) {
    within(limit, std::future::pending::<()>()).await;
}
