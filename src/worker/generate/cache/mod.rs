//! The prefix cache: the engine's own cells, then host memory, then the disk.

mod archive;
mod migration;
mod reuse;
mod segments;
mod slots;
mod writer;

pub(crate) use self::migration::seal_plain_files;
pub(super) use self::{
    archive::{Archive, Recall},
    reuse::{WORTH_KEEPING, resumable},
    slots::{Edit, Slots},
};
