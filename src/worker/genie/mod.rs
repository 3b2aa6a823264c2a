//! Safe wrappers over Qualcomm's libGenie, which is loaded at run time and never linked.
//!
//! A process has one model, as a [`Dialog`] or a [`Pipeline`], and it lives until the process ends.
#![allow(unsafe_code)]

mod dialog;
mod library;
mod pipeline;
mod sampler;

pub(crate) use self::{
    dialog::Dialog,
    library::{CONTEXT_FULL, Genie, GenieError, hexagon_version, load},
    pipeline::Pipeline,
    sampler::{SAMPLER, register_sampler},
};
