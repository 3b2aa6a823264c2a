//! An on-device inference server with the OpenAI API.
//!
//! [`main`] is the whole command line. To embed the server instead, call [`serve`], or
//! [`Server::bind`] to choose when it stops. It runs models in child processes, by starting
//! [`Config::worker_program`] with the one argument `worker`; that program must then call [`run_worker`].
//! `deploy/embed.rs` is a whole example.

// In layers: a module uses only those in the groups below its own.
mod cli;

mod seal;
mod server;

mod api;

mod bench;

mod pool;

mod scheduler;
mod worker;

mod chat;
mod engine;

mod device;
mod metrics;
mod store;

mod config;
mod genie;
mod llama;
mod media;

mod kernels;

mod protocol;

mod platform;
mod text_file;

pub use cli::main;
pub use config::Config;
#[doc(hidden)]
pub use engine::kernel_table;
pub use server::{Server, serve};
#[doc(hidden)]
pub use worker::memory_bandwidth;
pub use worker::run_worker;
