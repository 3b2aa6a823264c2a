//! CPU code for the operations that take nearly all of a model's time: matmul, attention and recurrent layers.
//!
//! This crate knows ggml's formats and nothing else of ggml. snapserve's `worker::llama::hook` has ggml
//! call it. Each module uses only those that are listed before it:
//!
//! - `isa`: the instruction sets, behind traits of vector operations
//! - `executor`: the threads that compute one operation together
//! - `formats`: how weights, keys and values lie in memory
//! - `ops`: the kernels, each written once and compiled for every instruction set
//! - [`sample`]: random operands, for tests and benchmarks
//!
//! The kernels' entry points, such as [`Matmul::compute`], are not generic, so all of their loops are
//! compiled here, with this crate's optimisation level.

// Other CPUs have no kernels.
#![cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code, unused_variables))]

mod executor;
mod formats;
mod isa;
mod ops;
pub mod sample;

pub use self::{
    executor::{Executor, with_scratch},
    formats::{CacheType, Grid, Quant},
    isa::Isa,
    ops::{
        Attention, Convolution, DeltaInputs, DeltaNet, Kernel, Matmul, Packing, RowOperation, Shortlist,
        TAPS, Visibility,
    },
};
