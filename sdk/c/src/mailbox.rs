//! Carries one request's answer from the service's thread to the caller's.

use std::{
    collections::VecDeque,
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
};

use snapserve::{Answered, Ending};
use tokio::sync::Notify;

/// It waits with a condition variable, because a channel would leave state of Rust's in the caller's thread.
#[derive(Default)]
pub(crate) struct Mailbox {
    pieces: Mutex<Pieces>,
    arrival: Condvar,
    pub cancelled: Notify,
}

#[derive(Default)]
struct Pieces {
    queue: VecDeque<Answered>,
    has_ended: bool,
}

impl Mailbox {
    /// A piece that comes after the end is dropped.
    pub(crate) fn put(&self, piece: Answered) {
        let mut pieces = self.pieces();
        if !pieces.has_ended {
            pieces.has_ended = matches!(piece, Answered::End(_));
            pieces.queue.push_back(piece);
            self.arrival.notify_one();
        }
    }

    /// Must not be called again after the end.
    pub(crate) fn take(&self) -> Answered {
        let pieces = self.arrival.wait_while(self.pieces(), |pieces| pieces.queue.is_empty());
        pieces.unwrap_or_else(PoisonError::into_inner).queue.pop_front().expect("it is not empty")
    }

    /// Only a whole reply that has come already is still given. A stream whose events are dropped has not succeeded.
    pub(crate) fn cancel(&self) {
        self.cancelled.notify_one();
        let mut pieces = self.pieces();
        if !pieces.has_ended || pieces.queue.len() > 1 {
            *pieces = Pieces { queue: [Answered::End(Ending::cancelled())].into(), has_ended: true };
            self.arrival.notify_one();
        }
    }

    fn pieces(&self) -> MutexGuard<'_, Pieces> {
        self.pieces.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
