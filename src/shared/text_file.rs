//! Reads text files as editors save them.

use std::{fs, io, path::Path};

/// The file's text: UTF-8, or what its byte-order mark says.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    decode(&fs::read(path)?)
}

pub(crate) fn decode(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, encoding, true) => {
            Err(io::Error::new(io::ErrorKind::InvalidData, format!("not valid {}", encoding.name())))
        }
    }
}
