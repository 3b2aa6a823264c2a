//! The threads that compute an operation together, and the memory that they use.

mod pool;
mod read_ahead;
mod scratch;
mod shared;

pub use self::{pool::Executor, scratch::with_scratch};
pub(crate) use self::{
    scratch::{CACHE_LINE, Plain},
    shared::Shared,
};

/// Has so many threads compute `length` floats, which begin as NaNs.
#[cfg(test)]
pub(crate) fn compute(threads: usize, length: usize, kernel: impl FnOnce(&Executor, &mut [f32])) -> Vec<f32> {
    let mut output = vec![f32::NAN; length];
    kernel(&Executor::new(threads, || {}).unwrap(), &mut output);
    output
}
