//! Scratch memory, which each thread keeps from one operation to the next.

use std::{cell::RefCell, slice};

pub(crate) const CACHE_LINE: usize = 64;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[allow(dead_code)] [u8; CACHE_LINE]);

thread_local! {
    static UNUSED: RefCell<Vec<Vec<Line>>> = const { RefCell::new(Vec::new()) };
}

/// A type that scratch memory can hold.
///
/// # Safety
///
/// It has no padding, any bits are a valid value, and it needs no more alignment than a cache line.
pub unsafe trait Plain: Copy {}

// SAFETY: it is a number.
unsafe impl Plain for u8 {}
// SAFETY: it is a number.
unsafe impl Plain for f32 {}
// SAFETY: an array adds nothing to its elements.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}

/// Lends `count` elements that begin on a cache line. They hold whatever an earlier use left in them.
pub fn with_scratch<T: Plain, R>(count: usize, user: impl FnOnce(&mut [T]) -> R) -> R {
    let mut lines = UNUSED.with_borrow_mut(Vec::pop).unwrap_or_default();
    let needed = (count * size_of::<T>()).div_ceil(CACHE_LINE);
    if lines.len() < needed {
        lines = vec![Line([0; CACHE_LINE]); needed];
    }
    // SAFETY: the lines have that size, and any bits are a `T`.
    let result = user(unsafe { slice::from_raw_parts_mut(lines.as_mut_ptr().cast(), count) });
    UNUSED.with_borrow_mut(|unused| unused.push(lines));
    result
}
