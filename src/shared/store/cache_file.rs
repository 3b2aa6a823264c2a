//! A file to which a program has saved a sequence's KV cache. A stored format: see docs/reference/file-formats.md.
//!
//! It is a [`Handover`] that an engine wrote, and then a label, the label's length, its checksum and [`MAGIC`].

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{LocalModel, folder::children};
use crate::shared::{
    device::Runtime,
    job::{Handover, Token},
};

const MAGIC: &[u8; 8] = b"snapsq01";
/// The label's length, its CRC-32 and the magic.
const END_BYTES: u64 = 16;
/// A model is known by so many blocks of its file, evenly spread, since a digest of it all would take many seconds.
const SAMPLES: u64 = 256;
const SAMPLE_BYTES: u64 = 4096;

/// What a saved state is of.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Label {
    /// The model's [`fingerprint`].
    pub model: [u8; 32],
    /// All else that the state depends on, in words. Under another layout, the tokens must be computed again.
    pub layout: String,
    pub tokens: Vec<Token>,
}

impl Label {
    /// The state in this file. It opens under no other label.
    pub(crate) fn state(&self, path: &Path) -> Handover {
        Handover::under(path.into(), &self.bytes())
    }

    /// Ends a file that has its state.
    pub(crate) fn append_to(&self, file: &mut File) -> io::Result<()> {
        let label = self.bytes();
        let (length, checksum) = (label.len() as u32, crc32fast::hash(&label));
        file.seek(SeekFrom::End(0))?;
        file.write_all(&[&label[..], &length.to_le_bytes(), &checksum.to_le_bytes(), MAGIC].concat())?;
        file.sync_all()
    }

    pub(crate) fn read(path: &Path) -> io::Result<Self> {
        let foreign =
            || io::Error::other("it is no cache that this version of snapserve saves, or it is cut short");
        let mut file = File::open(path)?;
        let label_end = file.metadata()?.len().checked_sub(END_BYTES).ok_or_else(foreign)?;
        let end = read_at(&mut file, label_end, END_BYTES)?;
        let (numbers, _) = end.strip_suffix(MAGIC).ok_or_else(foreign)?.as_chunks();
        let [length, checksum] = [0, 1].map(|index| u32::from_le_bytes(numbers[index]));
        let damaged = || io::Error::other("it is damaged");
        let label =
            read_at(&mut file, label_end.checked_sub(length.into()).ok_or_else(damaged)?, length.into())?;
        postcard::from_bytes(&label).ok().filter(|_| crc32fast::hash(&label) == checksum).ok_or_else(damaged)
    }

    fn bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("it is numbers and text")
    }
}

/// Tells a model's weights from another's, wherever its files lie.
pub(crate) fn fingerprint(model: &LocalModel) -> io::Result<[u8; 32]> {
    let files = match (model.runtime(), model.path.parent()) {
        (Runtime::Qairt, Some(dir)) => children(dir)
            .into_iter()
            .filter(|(name, _)| name.ends_with(".bin"))
            .map(|(_, path)| path)
            .collect(),
        _ => vec![model.path.clone()],
    };
    let mut digest = Sha256::new();
    for path in files {
        let mut file = File::open(path)?;
        let size = file.metadata()?.len();
        digest.update(size.to_le_bytes());
        for sample in 0..SAMPLES {
            digest.update(read_at(&mut file, size / SAMPLES * sample, SAMPLE_BYTES)?);
        }
    }
    Ok(digest.finalize().into())
}

/// Gives fewer bytes where the file ends.
fn read_at(file: &mut File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn version_1_opens_whole_and_is_what_is_written() {
        let label = Label { model: [7; 32], layout: "f16".into(), tokens: vec![1, 300] };
        let body = [&[7; 32][..], b"\x03f16\x02\x02\xd8\x04"].concat();
        let version_1 =
            [&b"state"[..], &body, &[40, 0, 0, 0], &crc32fast::hash(&body).to_le_bytes(), b"snapsq01"]
                .concat();
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"state").unwrap();
        label.append_to(file.as_file_mut()).unwrap();
        assert_eq!(std::fs::read(file.path()).unwrap(), version_1);
        assert_eq!(Label::read(file.path()).unwrap(), label);
    }
}
