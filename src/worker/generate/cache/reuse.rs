//! How much of a cached sequence is of use to a job.

use crate::shared::job::{Token, is_stand_in};

/// Fewer tokens are not worth a copy of a sequence.
pub(crate) const WORTH_KEEPING: usize = 32;

/// The most of the first `common` tokens that a job can go on from. It needs the logits of its last
/// token, and an encoder cannot go on from the middle of an image.
pub(crate) fn resumable(tokens: &[Token], common: usize) -> usize {
    let length = common.min(tokens.len() - 1);
    if is_stand_in(tokens[length]) {
        tokens[..length].iter().rposition(|&token| !is_stand_in(token)).map_or(0, |text| text + 1)
    } else {
        length
    }
}
