//! What a child that fetches a model tells the server.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Fetching {
    Progress(PullProgress),
    /// The model's id, and the path of its first file.
    Done(String, PathBuf),
    Failed(Blame, String),
}

/// What is at fault when a model cannot be fetched.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Blame {
    /// There is no such model that can be served.
    Name,
    /// The hub, or the way to it.
    Hub,
    /// This machine, such as its disk.
    Machine,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PullProgress {
    pub stage: PullStage,
    /// The bytes of this stage. The total is 0 if it is not known.
    pub completed: u64,
    pub total: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum PullStage {
    /// It waits for its turn, or for the hub's list of files.
    #[default]
    Waiting,
    Downloading(String),
    Unpacking,
    Converting,
    Quantising,
}

impl PullStage {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Downloading(_) => "downloading",
            Self::Unpacking => "unpacking",
            Self::Converting => "converting",
            Self::Quantising => "quantising",
        }
    }

    pub(crate) fn file(&self) -> Option<&str> {
        if let Self::Downloading(file) = self { Some(file) } else { None }
    }
}
