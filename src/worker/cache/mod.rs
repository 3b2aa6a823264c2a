//! The prefix cache: the engine's own cells, then host memory, then the disk.

mod archive;
mod migration;
mod slots;
mod writer;

pub(super) use self::{
    archive::{Archive, Recall},
    migration::seal_plain_files,
    slots::{Edit, Slots},
};
use crate::shared::job::{Token, is_stand_in};

/// Fewer tokens are not worth a copy of a sequence.
pub(super) const WORTH_KEEPING: usize = 32;

/// The most of the first `common` tokens that a job can go on from. It needs the logits of its last
/// token, and an encoder cannot go on from the middle of an image.
pub(super) fn resumable(tokens: &[Token], common: usize) -> usize {
    let length = common.min(tokens.len() - 1);
    if is_stand_in(tokens[length]) {
        tokens[..length].iter().rposition(|&token| !is_stand_in(token)).map_or(0, |text| text + 1)
    } else {
        length
    }
}
