//! Digests of a sequence's beginnings, by which the server learns what an engine has cached.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::Token;

/// The tokens from one digest to the next.
pub(crate) const BLOCK: usize = 16;

/// The digests of the first `BLOCK` tokens, of the first `2 * BLOCK`, and so on.
pub(crate) fn digests(tokens: &[Token]) -> Vec<u64> {
    let mut hasher = DefaultHasher::new();
    let digest = |block: &[Token]| {
        block.hash(&mut hasher);
        hasher.finish()
    };
    tokens.chunks_exact(BLOCK).map(digest).collect()
}
