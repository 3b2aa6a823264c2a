//! A slice that the tasks of one job write together.

use std::{marker::PhantomData, slice};

/// A slice of which each task writes its own parts.
#[derive(Clone, Copy)]
pub(crate) struct Shared<'a, T> {
    start: *mut T,
    length: usize,
    lifetime: PhantomData<&'a mut [T]>,
}

// SAFETY: every access is an unsafe call, whose contract rules out a race.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    pub(crate) fn new(all: &'a mut [T]) -> Self {
        Self { start: all.as_mut_ptr(), length: all.len(), lifetime: PhantomData }
    }

    /// # Safety
    ///
    /// Nothing else touches that part while the result is in use.
    #[inline(always)]
    pub(crate) unsafe fn part(self, start: usize, length: usize) -> &'a mut [T] {
        assert!(start + length <= self.length);
        // SAFETY: it is in bounds, and by the contract unshared.
        unsafe { slice::from_raw_parts_mut(self.start.add(start), length) }
    }
}
