//! The threads that compute one operation together, and the memory that they share.

use std::{
    iter,
    marker::PhantomData,
    ops::Range,
    slice,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

/// One thread's view of its team. Every member must make the same call, with the same operands.
pub struct Team<'a> {
    pub index: usize,
    pub size: usize,
    /// Returns when every member has called it. What each wrote before, all can then read.
    pub barrier: &'a dyn Fn(),
    /// As much scratch memory as the operation asked for.
    pub work: Shared<'a, u8>,
}

impl Team<'_> {
    /// This member's part of `count` things.
    #[inline]
    pub fn share(&self, count: usize) -> Range<usize> {
        count * self.index / self.size..count * (self.index + 1) / self.size
    }
}

/// Hands out pieces of work. A member goes through its own share in order, as memory likes it, and then
/// helps with the others': cores are seldom equally fast, and all wait for the last.
pub(crate) struct Claims<'a> {
    /// The next piece of each member's share.
    cursors: &'a [Cursor],
    own: usize,
    count: usize,
}

#[repr(align(64))]
struct Cursor(AtomicUsize);

impl<'a> Claims<'a> {
    pub(crate) fn room(threads: usize) -> usize {
        Shared::room_for::<Cursor>(threads)
    }

    /// Gives the rest of the team's scratch memory too.
    ///
    /// # Safety
    ///
    /// Every member makes this call, and there is a barrier before any [takes](Self::take) a piece.
    pub(crate) unsafe fn new(team: &Team<'a>, count: usize) -> (Self, Shared<'a, u8>) {
        let (cursors, rest) = team.work.split(Self::room(team.size));
        // SAFETY: any bits are a cursor, which is only used atomically.
        let cursors = unsafe { cursors.cast::<Cursor>().read(0, team.size) };
        cursors[team.index].0.store(team.share(count).start, Relaxed);
        (Self { cursors, own: team.index, count }, rest)
    }

    /// Up to `most` at a time, and fewer towards the end of a share.
    pub(crate) fn take(self, most: usize) -> impl Iterator<Item = Range<usize>> {
        let members = self.cursors.len();
        (self.own..self.own + members).map(move |member| member % members).flat_map(move |member| {
            let end = self.count * (member + 1) / members;
            let after = move |next: usize| (next < end).then(|| next + ((end - next) / 3).clamp(1, most));
            iter::from_fn(move || {
                let first = self.cursors[member].0.fetch_update(Relaxed, Relaxed, after).ok()?;
                Some(first..after(first)?)
            })
        })
    }
}

/// A slice of which each thread writes its own parts.
#[derive(Clone, Copy)]
pub struct Shared<'a, T> {
    start: *mut T,
    length: usize,
    lifetime: PhantomData<&'a mut [T]>,
}

// SAFETY: every access is an unsafe call, whose contract rules out a race.
unsafe impl<T: Send> Sync for Shared<'_, T> {}

impl<'a, T> Shared<'a, T> {
    /// # Safety
    ///
    /// The memory is valid for `'a`, and only the team touches it.
    pub unsafe fn new(start: *mut T, length: usize) -> Self {
        Self { start, length, lifetime: PhantomData }
    }

    /// The first `length` elements, and the rest.
    pub(crate) fn split(self, length: usize) -> (Self, Self) {
        assert!(length <= self.length);
        // SAFETY: both are parts of the same memory.
        unsafe { (Self::new(self.start, length), Self::new(self.start.add(length), self.length - length)) }
    }

    /// # Safety
    ///
    /// No other thread touches that part between the barriers before and after.
    pub unsafe fn part(self, start: usize, length: usize) -> &'a mut [T] {
        assert!(start + length <= self.length);
        // SAFETY: it is in bounds, and by the contract unshared.
        unsafe { slice::from_raw_parts_mut(self.start.add(start), length) }
    }

    /// # Safety
    ///
    /// No thread writes that part between the barriers before and after.
    pub(crate) unsafe fn read(self, start: usize, length: usize) -> &'a [T] {
        assert!(start + length <= self.length);
        // SAFETY: it is in bounds, and by the contract constant.
        unsafe { slice::from_raw_parts(self.start.add(start), length) }
    }
}

pub(crate) const CACHE_LINE: usize = 64;

impl<'a> Shared<'a, u8> {
    /// The bytes from which [`cast`](Self::cast) gets `count` of `T`.
    pub(crate) fn room_for<T>(count: usize) -> usize {
        count * size_of::<T>() + CACHE_LINE
    }

    /// From the first cache line on.
    ///
    /// # Safety
    ///
    /// Any bits are a valid `T`.
    pub(crate) unsafe fn cast<T>(self) -> Shared<'a, T> {
        let skipped = self.start.align_offset(CACHE_LINE).min(self.length);
        // SAFETY: a part of the same memory.
        unsafe { Shared::new(self.start.add(skipped).cast(), (self.length - skipped) / size_of::<T>()) }
    }
}

/// Has a team of `size` new threads compute `length` floats. Scratch memory and output begin as NaNs.
#[cfg(test)]
pub(crate) fn compute(
    size: usize,
    work: usize,
    length: usize,
    member: impl Fn(&Team, Shared<f32>) + Sync,
) -> Vec<f32> {
    let mut work = vec![0xff; work];
    let mut result = vec![f32::NAN; length];
    // SAFETY: both outlive the threads.
    let (work, output) =
        unsafe { (Shared::new(work.as_mut_ptr(), work.len()), Shared::new(result.as_mut_ptr(), length)) };
    let barrier = &std::sync::Barrier::new(size);
    let member = &member;
    let shared = &(work, output);
    std::thread::scope(|scope| {
        for index in 0..size {
            scope.spawn(move || {
                member(&Team { index, size, barrier: &|| _ = barrier.wait(), work: shared.0 }, shared.1)
            });
        }
    });
    result
}
