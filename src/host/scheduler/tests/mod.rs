//! The scheduler against simulated processes, in virtual time.

mod property;
mod queueing;
mod recovery;
mod simulation;
mod world;
