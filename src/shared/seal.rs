//! Encrypts what must lie on disk and would give away a conversation, with AES-256-GCM.

use std::io::{self, Read, Write};

use aws_lc_rs::{
    aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey},
    hmac,
};
use serde::{Deserialize, Serialize};

/// A message is sealed in chunks of this size, so that it is never copied whole.
const CHUNK_BYTES: usize = 1 << 20;
const TAG_BYTES: usize = 16;

/// A key must seal only one message, because its nonces just count the chunks.
#[derive(derive_more::Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Key(#[debug(skip)] [u8; 32]);

/// Gives unrelated bytes for each purpose, none of which reveal the secret.
pub(crate) fn derive(secret: &[u8], purpose: &str) -> [u8; 32] {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret), purpose.as_bytes());
    tag.as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

/// The bytes that a message of this length takes once it is sealed.
pub(crate) fn sealed_length(length: u64) -> u64 {
    length.saturating_add(length.div_ceil(CHUNK_BYTES as u64) * TAG_BYTES as u64)
}

impl Key {
    pub(crate) fn random() -> Self {
        Self(rand::random())
    }

    pub(crate) fn from_secret(secret: &[u8]) -> Self {
        Self(derive(secret, "key"))
    }

    /// Another key for each salt.
    pub(crate) fn salted(&self, salt: &[u8]) -> Self {
        Self::from_secret(&[&self.0, salt].concat())
    }

    pub(crate) fn seal(&self, message: &[u8], out: &mut impl Write) -> io::Result<()> {
        let cipher = self.cipher();
        let mut buffer = Vec::new();
        for (index, chunk) in message.chunks(CHUNK_BYTES).enumerate() {
            chunk.clone_into(&mut buffer);
            let tag = cipher.seal_in_place_separate_tag(nonce(index), bound_to(message.len()), &mut buffer);
            out.write_all(&buffer)?;
            out.write_all(tag.map_err(io::Error::other)?.as_ref())?;
        }
        Ok(())
    }

    /// Reads a sealed message of this length. It fails if the key is another, or a byte was changed.
    pub(crate) fn open(&self, length: usize, input: &mut impl Read) -> io::Result<Vec<u8>> {
        let (cipher, mut message, mut tag) = (self.cipher(), vec![0; length], [0; TAG_BYTES]);
        for (index, chunk) in message.chunks_mut(CHUNK_BYTES).enumerate() {
            input.read_exact(chunk)?;
            input.read_exact(&mut tag)?;
            cipher
                .open_in_place_separate_tag(nonce(index), bound_to(length), &tag, chunk)
                .map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "it is damaged"))?;
        }
        Ok(message)
    }

    fn cipher(&self) -> LessSafeKey {
        LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &self.0).expect("the key has 256 bits"))
    }
}

fn nonce(chunk: usize) -> Nonce {
    let mut bytes = [0; 12];
    bytes[..8].copy_from_slice(&(chunk as u64).to_le_bytes());
    Nonce::assume_unique_for_key(bytes)
}

/// Every chunk vouches for the whole length, so a message that lost its last chunks does not open.
fn bound_to(length: usize) -> Aad<[u8; 8]> {
    Aad::from((length as u64).to_le_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_opens_only_whole_and_with_its_key() {
        let (key, message, mut sealed) = (Key::random(), vec![7; CHUNK_BYTES + 5], Vec::new());
        key.seal(&message, &mut sealed).unwrap();
        assert_eq!(sealed.len() as u64, sealed_length(message.len() as u64));
        assert!(!sealed.windows(8).any(|bytes| bytes == [7; 8]));
        assert!(key.open(message.len(), &mut &sealed[..]).unwrap() == message);
        assert!(key.open(CHUNK_BYTES, &mut &sealed[..]).is_err());
        assert!(Key::random().open(message.len(), &mut &sealed[..]).is_err());
        assert_eq!(format!("{key:?}"), "Key(..)");
    }
}
