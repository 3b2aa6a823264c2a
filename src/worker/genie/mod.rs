//! Safe wrappers over Qualcomm's libGenie, which is loaded at run time and never linked.
#![allow(unsafe_code)]

mod dialog;
mod library;

pub(crate) use self::{
    dialog::{Dialog, Question, SAMPLER},
    library::{Genie, GenieError, hexagon_version, load},
};
