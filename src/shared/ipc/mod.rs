//! What the server and its workers say to each other, and how it is framed.

mod build_id;
pub(crate) mod frame;
mod messages;
mod pull;

pub(crate) use build_id::BUILD_ID;
pub(crate) use messages::{
    Assignment, Check, Command, EngineSpec, Installation, Loaded, ModelInfo, ModelKind, PackedCopies,
    Prompting, Report, Score, Unavailable,
};
pub(crate) use pull::{Blame, Fetching, PullProgress, PullStage};
