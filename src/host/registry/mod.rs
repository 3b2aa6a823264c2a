//! Owns the state of every model, and turns a request's choice of model and device into a [`Plan`].
//!
//! A model is absent, stored or open. An open one has a preparer, and engines that the scheduler loads
//! and unloads. Dropping an open model gives up both.

mod catalog;
mod choice;
mod drafting;
mod lanes;
mod model;
mod models;
mod plan;
mod pulls;
mod runtimes;
mod upgrade;
mod warnings;

pub use self::choice::{Caller, ModelChoice, SpeculationChoice};
pub(crate) use self::{choice::Benchmark, model::Model, models::Registry, plan::Plan};
