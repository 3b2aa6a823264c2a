//! What the server and its workers say to each other, and how it is framed.

mod build_id;
pub(crate) mod frame;
mod messages;

pub(crate) use build_id::BUILD_ID;
pub(crate) use messages::{
    Assignment, Blame, Check, Command, EngineSpec, Installation, Loaded, ModelInfo, ModelKind, PackedCopies,
    Prompting, Report, Unavailable,
};
