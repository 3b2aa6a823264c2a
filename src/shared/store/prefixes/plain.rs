//! Saved sequences in format 1, which were not encrypted. They are read only to be sealed.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use super::{
    Sealing,
    files::{damaged, folder, folder_at},
    label,
};
use crate::shared::job::Prefix;
use crate::shared::store::cache_folder::{UNFINISHED, short_digest};

const MAGIC: &[u8; 8] = b"snapkv01";

pub(crate) struct PlainFile {
    pub path: PathBuf,
}

impl PlainFile {
    /// The plain files of every model. A file that was being written when its server was killed is among them.
    pub(crate) fn all(data_dir: &Path) -> Vec<Self> {
        let folder = folder(data_dir);
        let paths = folder.by_age("").into_iter().map(|(path, _)| path).chain([folder.dir.join(UNFINISHED)]);
        paths.filter(|path| label::magic(path) == Some(*MAGIC)).map(|path| Self { path }).collect()
    }

    /// Whether it was saved for the model at this path.
    pub(crate) fn is_of(&self, model: &Path) -> bool {
        self.path.file_name().unwrap_or_default().to_string_lossy().starts_with(&short_digest(model))
    }

    /// Its tokens and its state. It is `None` if another process has sealed the file meanwhile.
    pub(crate) fn read(&self) -> io::Result<Option<(Prefix, Vec<u8>)>> {
        let ((prefix, size, checksum), mut file, rest): ((Prefix, u64, u32), _, _) =
            match label::read(&self.path, MAGIC) {
                Err(_) if label::magic(&self.path) != Some(*MAGIC) => return Ok(None),
                read => read?,
            };
        let mut state = Vec::new();
        file.read_to_end(&mut state)?;
        if size != rest || crc32fast::hash(&state) != checksum {
            return Err(damaged());
        }
        Ok(Some((prefix, state)))
    }

    /// Puts the sealed sequence in its place. It keeps its age, by which files are removed for room.
    pub(crate) fn replace(
        &self,
        sealing: Sealing,
        states: impl Iterator<Item = impl AsRef<[u8]>>,
    ) -> io::Result<()> {
        let folder = folder_at(self.path.parent().expect("it is in a folder"));
        let modified = fs::metadata(&self.path)?.modified()?;
        let _lock = folder.lock()?;
        folder.replace(&self.path, |file| sealing.write(states, file))?;
        File::options().write(true).open(&self.path)?.set_modified(modified)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::files::FOLDER, *};

    /// Users have this on disk. Never change it.
    fn version_1() -> Vec<u8> {
        [
            &b"snapkv01\x2c\x00\x00\x00\xd6\xf1\x82\x37"[..],
            &[0; 32],
            b"\x03\x02\x03\xd8\x04\x02\x05\xfb\xa5\xcf\x9c\x0astate",
        ]
        .concat()
    }

    fn read(name: &str, bytes: &[u8]) -> io::Result<Option<(Prefix, Vec<u8>)>> {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join(FOLDER)).unwrap();
        fs::write(dir.path().join(FOLDER).join(name), bytes).unwrap();
        PlainFile::all(dir.path())[0].read()
    }

    #[test]
    fn version_1_opens_whole() {
        let prefix = Prefix { tokens: vec![1, -2, 300], reused: 2, ..Prefix::default() };
        assert_eq!(read("key-1.kv", &version_1()).unwrap(), Some((prefix, b"state".into())));
    }

    #[test]
    fn a_file_that_is_cut_renamed_or_unfinished_is_found_and_does_not_open() {
        let cut = &version_1()[..version_1().len() - 1];
        for (name, bytes) in [("key-1.kv", cut), ("other-1.kv", &version_1()), (UNFINISHED, &version_1())] {
            assert!(read(name, bytes).is_err(), "{name}");
        }
    }
}
