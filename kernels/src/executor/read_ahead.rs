//! Keeps memory busy between two jobs: a thread that waits fetches its share of the next weights.

use std::{
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::scratch::CACHE_LINE;

/// So much stays in a second-level cache.
const MOST: usize = 256 << 10;
/// A thread fetches so much before it looks for work again.
const BURST: usize = 16 * CACHE_LINE;

/// Memory that will be read. Fetching is only a hint, so no harm is done if it is gone, or is read half changed.
#[derive(Default)]
pub(super) struct Expected {
    start: AtomicUsize,
    share: AtomicUsize,
    threads: AtomicUsize,
}

impl Expected {
    pub(super) fn set(&self, bytes: &[u8], threads: usize) {
        self.start.store(bytes.as_ptr().addr(), Relaxed);
        self.share.store(bytes.len() / threads, Relaxed);
        self.threads.store(threads, Relaxed);
    }
}

/// How far one thread has come.
#[derive(Default)]
pub(super) struct ReadAhead {
    start: usize,
    left: Range<usize>,
}

impl ReadAhead {
    /// It goes on where it was, if the same is still expected.
    pub(super) fn aim(&mut self, expected: &Expected, thread: usize) {
        let (start, share) = (expected.start.load(Relaxed), expected.share.load(Relaxed));
        if start != self.start && thread < expected.threads.load(Relaxed) {
            let own = start + thread * share;
            *self = Self { start, left: own..own + share.min(MOST) };
        }
    }

    /// Fetches a little, and tells whether there was anything left.
    pub(super) fn advance(&mut self) -> bool {
        if self.left.is_empty() {
            return false;
        }
        (self.left.start..self.left.start + BURST).step_by(CACHE_LINE).for_each(fetch);
        self.left.start += BURST;
        true
    }
}

fn fetch(address: usize) {
    // SAFETY: a prefetch has no effect that a program can see, whatever the address.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("prefetcht1 [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
}
