//! Finds out what this machine has, and how fast it is.

mod bandwidth;
mod devices;
mod kernels;

pub(crate) use self::devices::{backend, genie, installation};
pub use self::{bandwidth::memory_bandwidth, kernels::kernel_table};
