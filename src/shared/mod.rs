//! What the server process and its workers both use. Nothing here runs a model.

pub(crate) mod config;
pub(crate) mod device;
pub(crate) mod ipc;
pub(crate) mod job;
pub(crate) mod os;
pub(crate) mod seal;
pub(crate) mod store;
pub(crate) mod text_file;
