//! SHA-256 digests, as file names and hubs write them.

use sha2::{Digest, Sha256};

pub(crate) fn hex_digest(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}
