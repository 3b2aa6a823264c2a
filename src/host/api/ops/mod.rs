//! The routes for whoever runs the server.

pub(super) mod bench;
pub(super) mod cache_files;
pub(super) mod devices;
pub(super) mod engines;
pub(super) mod health;
pub(super) mod library;
pub(super) mod manage;
pub(super) mod metrics;
pub(crate) mod page;
