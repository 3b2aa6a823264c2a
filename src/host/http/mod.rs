//! Connections, TLS, and the middleware that every request passes before it reaches a route.

mod access;
mod body_limit;
mod connection;
mod in_process;
mod listener;
mod observer;
mod router;
mod server;
mod socket;
#[cfg(test)]
mod tests;
mod tls;

pub use self::{
    in_process::{Answered, Ending, InProcess},
    server::{Server, serve},
};
