//! The file in which a split job's sequence moves from one engine to another.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};

use crate::shared::seal::{self, Key};

/// A sequence gives away its prompt, and a crash may leave the file behind. So it is sealed, under a
/// key that only the processes hold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Handover {
    pub path: PathBuf,
    key: Key,
}

impl Handover {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, key: Key::random() }
    }

    /// For a file that outlasts the processes. It opens only with the same secret.
    pub(crate) fn under(path: PathBuf, secret: &[u8]) -> Self {
        Self { path, key: Key::from_secret(secret) }
    }

    /// The file must exist: the server removes a cancelled job's, which must then stay removed.
    pub(crate) fn write(&self, state: &[u8]) -> io::Result<()> {
        let mut file = File::options().write(true).open(&self.path)?;
        // A job that is sent again writes again, and a key must seal only one message.
        let salt: [u8; 16] = rand::random();
        file.write_all(&salt)?;
        file.write_all(&(state.len() as u64).to_le_bytes())?;
        self.key.salted(&salt).seal(state, &mut file)
    }

    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        let mut salt = [0; 16];
        let mut length = [0; 8];
        file.read_exact(&mut salt)?;
        file.read_exact(&mut length)?;
        let length = u64::from_le_bytes(length);
        if seal::sealed_length(length) > file.metadata()?.len() {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.key.salted(&salt).open(length as usize, &mut file)
    }
}
