//! How a saved sequence's file begins, in every format: a magic text, and a label with its checksum.

use std::{
    fs::File,
    io::{self, Read, Seek},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

use super::files::damaged;

/// The first bytes of a file, which end with its format's version.
pub(super) fn magic(path: &Path) -> Option<[u8; 8]> {
    let mut magic = [0; 8];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).ok().map(|()| magic)
}

pub(super) fn encode(path: &Path, magic: &[u8; 8], label: &impl Serialize) -> Vec<u8> {
    let label = postcard::to_stdvec(label).expect("a label holds only numbers");
    let words = [label.len() as u32, checksum(path, &label)].map(u32::to_le_bytes);
    [magic, words.as_flattened(), &label].concat()
}

/// Gives the label, the file at what follows it, and the bytes that are left in the file.
pub(super) fn read<T: DeserializeOwned>(path: &Path, expected: &[u8; 8]) -> io::Result<(T, File, u64)> {
    let mut file = File::open(path)?;
    let mut magic = [0; 8];
    let mut words = [[0; 4]; 2];
    let mut label = Vec::new();
    file.read_exact(&mut magic)?;
    file.read_exact(words.as_flattened_mut())?;
    if magic != *expected {
        return Err(damaged());
    }
    let [length, stored_checksum] = words.map(u32::from_le_bytes);
    (&file).take(length.into()).read_to_end(&mut label)?;
    let is_whole = checksum(path, &label) == stored_checksum;
    let label = postcard::from_bytes(&label).ok().filter(|_| is_whole).ok_or_else(damaged)?;
    let rest = file.metadata()?.len().saturating_sub(file.stream_position()?);
    Ok((label, file, rest))
}

/// It covers the name's `<model>-<layout>`, so that a file that was renamed is not taken for another model's.
fn checksum(path: &Path, label: &[u8]) -> u32 {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let key = name.rsplit_once('-').map_or(&*name, |(key, _)| key);
    crc32fast::hash(&[key.as_bytes(), label].concat())
}
