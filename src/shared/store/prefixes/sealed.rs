//! A saved sequence in format 2: a label, and then its segments, each sealed.
//!
//! A segment's key is derived from every token up to the segment's end. So a prompt opens only as much
//! of a file as it already holds, and the file alone tells nothing but its segments' lengths.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{files::damaged, label};
use crate::shared::{
    job::{Scope, Token},
    seal::{self, Key},
};

pub(super) const MAGIC: &[u8; 8] = b"snapkv02";

/// A part of a saved sequence.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// The tokens from the start of the sequence to the end of this segment.
    pub end: usize,
    /// The size of its state.
    pub bytes: usize,
}

#[derive(Debug, Serialize, Deserialize)]
struct Label {
    /// Random, so that no two files have a key or a name in common.
    salt: [u8; 32],
    /// Each has a name, by which a prompt finds out whether it has the key.
    segments: Vec<(Segment, [u8; 16])>,
}

impl Label {
    /// The secret of each segment that these tokens reach the end of.
    fn secrets(&self, scope: Scope, tokens: &[Token]) -> impl Iterator<Item = [u8; 32]> {
        let mut hasher = Sha256::new_with_prefix(self.salt).chain_update(scope.as_bytes());
        let mut start = 0;
        self.segments.iter().map_while(move |(segment, _)| {
            for token in tokens.get(start..segment.end)?.iter() {
                hasher.update(token.to_le_bytes());
            }
            start = segment.end;
            Some(hasher.clone().finalize().into())
        })
    }

    fn sealed_bytes(&self) -> u64 {
        let lengths = self.segments.iter().map(|(segment, _)| seal::sealed_length(segment.bytes as u64));
        lengths.fold(0, u64::saturating_add)
    }
}

fn name_of(secret: &[u8]) -> [u8; 16] {
    *seal::derive(secret, "name").first_chunk().expect("it has 32 bytes")
}

/// What can be known of a file without its tokens.
#[derive(Debug)]
pub(crate) struct SealedFile {
    pub path: PathBuf,
    label: Label,
}

impl SealedFile {
    /// Also gives the file, at its first segment.
    pub(super) fn open(path: &Path) -> io::Result<(Self, File)> {
        let (label, file, rest): (Label, _, _) = label::read(path, MAGIC)?;
        if label.segments.is_empty() || label.sealed_bytes() != rest {
            return Err(damaged());
        }
        Ok((Self { path: path.into(), label }, file))
    }

    /// The tokens of all its segments.
    pub(crate) fn length(&self) -> usize {
        self.label.segments.last().map_or(0, |(segment, _)| segment.end)
    }

    /// The first segments, as far as these tokens open them.
    pub(crate) fn opened_by(&self, scope: Scope, tokens: &[Token]) -> impl Iterator<Item = Segment> {
        let with_secrets = self.label.segments.iter().zip(self.label.secrets(scope, tokens));
        with_secrets.map_while(|((segment, name), secret)| (name_of(&secret) == *name).then_some(*segment))
    }

    /// Reads the state of each segment that these tokens reach the end of.
    pub(super) fn states(
        &self,
        mut file: impl Read,
        scope: Scope,
        tokens: &[Token],
    ) -> impl Iterator<Item = io::Result<Vec<u8>>> {
        let with_secrets = self.label.segments.iter().zip(self.label.secrets(scope, tokens));
        with_secrets
            .map(move |((segment, _), secret)| Key::from_secret(&secret).open(segment.bytes, &mut file))
    }
}

/// A file that is about to be written.
pub(crate) struct Sealing {
    /// All that comes before the segments.
    head: Vec<u8>,
    keys: Vec<Key>,
    pub(super) bytes: u64,
}

impl Sealing {
    pub(crate) fn new(path: &Path, scope: Scope, tokens: &[Token], segments: &[Segment]) -> Self {
        Self::with_salt(rand::random(), path, scope, tokens, segments)
    }

    pub(super) fn with_salt(
        salt: [u8; 32],
        path: &Path,
        scope: Scope,
        tokens: &[Token],
        segments: &[Segment],
    ) -> Self {
        let mut label =
            Label { salt, segments: segments.iter().map(|&segment| (segment, [0; 16])).collect() };
        let secrets = Vec::from_iter(label.secrets(scope, tokens));
        for ((_, name), secret) in label.segments.iter_mut().zip(&secrets) {
            *name = name_of(secret);
        }
        let head = label::encode(path, MAGIC, &label);
        let keys = secrets.iter().map(|secret| Key::from_secret(secret)).collect();
        Self { bytes: head.len() as u64 + label.sealed_bytes(), head, keys }
    }

    /// `states` has one for each segment, of the size that the segment gave.
    pub(super) fn write(
        self,
        states: impl Iterator<Item = impl AsRef<[u8]>>,
        out: &mut impl Write,
    ) -> io::Result<()> {
        out.write_all(&self.head)?;
        for (key, state) in self.keys.iter().zip(states) {
            key.seal(state.as_ref(), out)?;
        }
        Ok(())
    }
}
