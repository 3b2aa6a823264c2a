//! Owns the state of every model, and turns a request's choice of model and device into a [`Plan`].
//!
//! A model is absent, stored or open. An open one has a preparer, and engines that the scheduler loads
//! and unloads. Dropping an open model gives up both.

mod adapters;
mod catalog;
mod choice;
mod drafting;
mod lanes;
mod model;
mod models;
mod named;
mod plan;
mod pulls;
mod resolve;
mod runtimes;
mod upgrade;
mod warnings;

pub use self::choice::{AdapterChoice, Caller, ModelChoice, SpeculationChoice};
pub(crate) use self::{
    catalog::Listed, choice::Benchmark, model::Model, models::Registry, plan::Plan, pulls::PullEvent,
    resolve::Resolved,
};
