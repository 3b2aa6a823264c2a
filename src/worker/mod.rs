//! The child processes. Only they call llama.cpp and Genie.
//!
//! [`entry`] reads a child's assignment and hands it to one of five roles: [`fetch`], [`prepare`],
//! [`generate`], [`embed`] or [`probe`]. Below those, [`engine`] loads a model with the runtime that its
//! file is for. Only [`llama`], [`genie`] and [`system`], which wrap foreign libraries, have unsafe code.

mod channel;
mod embed;
mod engine;
mod entry;
mod fetch;
pub(crate) mod generate;
mod genie;
mod llama;
mod media;
pub(crate) mod prepare;
mod probe;
pub(crate) mod schema;
mod system;

pub(crate) use self::{
    entry::blame,
    fetch::{
        Offer, amend, available, chipsets, model as fetch_model, progress as pull_progress, progress_bar,
        quantisations, store_as,
    },
    probe::installation,
};
pub use self::{
    entry::run_worker,
    probe::{kernel_table, memory_bandwidth},
};
