//! The conversations with each kind of child process.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Event, Job, JobId, Runtime, Token};

/// The first frame that a child reads. It answers with a `Result<_, String>`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Assignment {
    /// Answers with the path of the model's first file, and ends.
    Fetch { data_dir: PathBuf, model: String, chipset: Option<String> },
    /// Answers with a `Result<String, Unavailable>` that has Genie's version, and ends.
    ProbeGenie,
    /// Answers with a [`ModelInfo`], then each `Vec<Message>` with a `Result<Prompt, String>`.
    Prepare { path: PathBuf, sizing: Sizing },
    /// Answers with `()` once loaded, then takes [`Command`]s and gives [`Report`]s.
    Generate(EngineSpec),
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Unavailable {
    pub reason: String,
    pub remedy: String,
}

/// What an engine's size is chosen from.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sizing {
    /// The context that the user asked for.
    pub context: Option<usize>,
    pub slots: usize,
    pub memory_budget: u64,
    /// A context that nobody asked for takes one such share of the memory that the weights leave.
    pub shares: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ModelInfo {
    /// The tokens that one request may use.
    pub context: usize,
    /// The jobs that its engine runs at once.
    pub slots: usize,
    /// The bytes that an engine with this context needs.
    pub memory: u64,
    pub vocabulary_size: Token,
    /// The token that every prompt begins with, if the model wants one.
    pub bos: Option<Token>,
    pub has_template: bool,
    pub llama_cpp_version: String,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Prompt {
    pub tokens: Vec<Token>,
    /// Stop strings that the template's format needs.
    pub stop: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct EngineSpec {
    pub runtime: Runtime,
    pub path: PathBuf,
    pub context: usize,
    pub slots: usize,
    pub threads: usize,
    /// The logical CPUs that the threads may run on; empty for any.
    pub cpus: Vec<usize>,
    /// Where the engines of one device keep the locks by which they take turns.
    pub turn_dir: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    Run(JobId, Job),
    Cancel(JobId),
}

/// Events that happened together. One frame for a whole step wakes the server once.
pub(crate) type Report = Vec<(JobId, Event)>;
