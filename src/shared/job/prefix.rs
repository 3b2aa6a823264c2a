//! The beginnings of sequences: who may reuse one, and the digests by which the server learns what
//! an engine has cached.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Token;

/// The tokens from one digest to the next.
pub(crate) const BLOCK: usize = 16;

/// Jobs of two scopes share nothing, so neither can tell from its speed what the other has sent.
#[derive(derive_more::Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Scope(#[debug(skip)] [u8; 32]);

impl Scope {
    /// A scope of its own for each secret.
    pub(crate) fn within(self, secret: &[u8]) -> Self {
        Self(Sha256::new_with_prefix(self.0).chain_update(secret).finalize().into())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Cached tokens. Format 1 of the saved sequences stored this, and is still read.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Prefix {
    pub scope: Scope,
    pub tokens: Vec<Token>,
    /// How many of them a second job has had use for.
    pub reused: usize,
}

impl Prefix {
    /// How many of its tokens these begin with.
    pub(crate) fn common(&self, scope: Scope, tokens: &[Token]) -> usize {
        if self.scope == scope { common(&self.tokens, tokens) } else { 0 }
    }
}

/// Where a prefix is found.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Tier {
    Cells,
    Memory,
    Disk,
}

/// How full an engine's caches are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Occupancy {
    /// The cells that running jobs hold.
    pub cells: usize,
    /// The bytes of saved sequences in host memory.
    pub bytes: usize,
}

/// Where an engine's prefixes are kept on disk.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct PrefixFolder {
    pub dir: PathBuf,
    /// Begins the name of each file that it can restore.
    pub key: String,
    /// The most bytes for the files of all models together.
    pub budget: u64,
}

pub(crate) fn common(one: &[Token], other: &[Token]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// The digests of the first `BLOCK` tokens, of the first `2 * BLOCK`, and so on. They only guide placement,
/// and are never stored, so they may change with the compiler.
pub(crate) fn digests(scope: Scope, tokens: &[Token]) -> Vec<u64> {
    let mut hasher = DefaultHasher::new();
    scope.hash(&mut hasher);
    let digest = |block: &[Token]| {
        block.hash(&mut hasher);
        hasher.finish()
    };
    tokens.chunks_exact(BLOCK).map(digest).collect()
}
