//! Saved sequences on disk, a file each. A stored format: see docs/caching.md.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest, Sha256};

use super::{LocalModel, download::hex_digest};
use crate::{
    platform,
    protocol::{EngineSpec, Prefix, PrefixFolder},
};

/// It ends with the format's version.
const MAGIC: &[u8; 8] = b"snapkv01";
const FOLDER: &str = "prefixes";
const EXTENSION: &str = "kv";

fn short_digest(subject: impl std::fmt::Debug) -> String {
    hex_digest(Sha256::new_with_prefix(format!("{subject:?}")))[..16].into()
}

/// Removes what was saved for the model at this path.
pub(super) fn forget(data_dir: &Path, model: &Path) {
    files(&data_dir.join(FOLDER), &short_digest(model)).for_each(|path| _ = fs::remove_file(path));
}

fn files(dir: &Path, key: &str) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let own = entries.filter(move |entry| entry.file_name().to_string_lossy().starts_with(key));
    own.map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|end| end == EXTENSION))
}

impl PrefixFolder {
    /// Its key has all that a state depends on but the device, as every device saves in one layout.
    pub(crate) fn new(
        data_dir: &Path,
        budget: u64,
        file: &LocalModel,
        spec: &EngineSpec,
        llama: &str,
    ) -> Self {
        let projection = spec.projection.as_ref();
        let projector =
            projection.and_then(|projection| fs::metadata(&projection.path).ok()?.modified().ok());
        let weights = (file.size, file.modified, projection, projector);
        // Some models scale their positions by the context.
        let layout = (spec.context, spec.cache_type, llama, std::env::consts::ARCH);
        let key = format!("{}-{}", short_digest(&file.path), short_digest((weights, layout)));
        Self { dir: data_dir.join(FOLDER), key, budget }
    }

    /// Each file that has a whole label, with the size of its state. The least recently used is first.
    pub(crate) fn list(&self) -> Vec<(PathBuf, Prefix, u64)> {
        let labelled = |(path, _): (PathBuf, u64)| {
            let (prefix, size, _) = self
                .read_label(&mut File::open(&path).ok()?)
                .inspect_err(|error| tracing::warn!("{}: {error}, so it is passed over", path.display()))
                .ok()?;
            Some((path, prefix, size))
        };
        self.by_age(&self.key).into_iter().filter_map(labelled).collect()
    }

    /// The state in a file. One that is damaged is removed.
    pub(crate) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let read = || {
            let mut file = File::open(path)?;
            let (_, size, checksum) = self.read_label(&mut file)?;
            let mut state = vec![0; size as usize];
            file.read_exact(&mut state)?;
            (crc32fast::hash(&state) == checksum).then_some(state).ok_or_else(damaged)
        };
        read().map_err(|error: io::Error| {
            _ = fs::remove_file(path);
            io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        })
    }

    /// Notes that a file was of use, so that it is among the last to go.
    pub(crate) fn touch(path: &Path) {
        _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub(crate) fn new_path(&self) -> PathBuf {
        self.dir.join(format!("{}-{:016x}.{EXTENSION}", self.key, rand::random::<u64>()))
    }

    /// First removes the files that were used longest ago, of any model, until this one fits.
    pub(crate) fn write(&self, path: &Path, prefix: &Prefix, state: &[u8]) -> io::Result<()> {
        let label = (prefix, state.len() as u64, crc32fast::hash(state));
        let label = postcard::to_stdvec(&label).map_err(io::Error::other)?;
        let words = [label.len() as u32, self.checksum(&label)].map(u32::to_le_bytes);
        let head = [MAGIC, words.as_flattened(), &label].concat();
        let Some(room) = self.budget.checked_sub((head.len() + state.len()) as u64) else {
            return Err(io::Error::other("it is larger than --cache-disk"));
        };
        platform::create_private_dir(&self.dir)?;
        // With one writer at a time, all of them together keep to the budget.
        let lock = File::create(self.dir.join("lock"))?;
        lock.lock()?;
        self.shrink_to(room)?;
        let unfinished = self.dir.join("unfinished");
        _ = fs::remove_file(&unfinished);
        let mut file = tempfile::Builder::new().prefix("unfinished").rand_bytes(0).tempfile_in(&self.dir)?;
        file.write_all(&head)?;
        file.write_all(state)?;
        Ok(file.persist(path).map(drop)?)
    }

    fn shrink_to(&self, room: u64) -> io::Result<()> {
        let mut held = 0;
        for (path, size) in self.by_age("").into_iter().rev() {
            held += size;
            if held > room {
                fs::remove_file(&path).or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?;
            }
        }
        Ok(())
    }

    fn by_age(&self, key: &str) -> Vec<(PathBuf, u64)> {
        let mut found =
            Vec::from_iter(files(&self.dir, key).filter_map(|path| Some((path.metadata().ok()?, path))));
        found.sort_by_key(|(metadata, _)| metadata.modified().ok());
        found.into_iter().map(|(metadata, path)| (path, metadata.len())).collect()
    }

    /// The prefix, and the size and checksum of the state that follows.
    fn read_label(&self, file: &mut File) -> io::Result<(Prefix, u64, u32)> {
        let (mut magic, mut words, mut label) = ([0; 8], [[0; 4]; 2], Vec::new());
        file.read_exact(&mut magic)?;
        file.read_exact(words.as_flattened_mut())?;
        let [length, checksum] = words.map(u32::from_le_bytes);
        file.take(length.into()).read_to_end(&mut label)?;
        let is_whole = magic == *MAGIC && self.checksum(&label) == checksum;
        postcard::from_bytes(&label).ok().filter(|_| is_whole).ok_or_else(damaged)
    }

    /// It covers the key, so that a file that was renamed is not taken for another model's.
    fn checksum(&self, label: &[u8]) -> u32 {
        crc32fast::hash(&[self.key.as_bytes(), label].concat())
    }
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn folder(dir: &tempfile::TempDir, key: &str, budget: u64) -> PrefixFolder {
        PrefixFolder { dir: dir.path().into(), key: key.into(), budget }
    }

    fn prefix() -> Prefix {
        Prefix { tokens: vec![1, -2, 300], reused: 2, ..Prefix::default() }
    }

    /// Users have this on disk. Add a case for a new version, and never change this one.
    fn version_1() -> Vec<u8> {
        [
            &b"snapkv01\x2c\x00\x00\x00\xd6\xf1\x82\x37"[..],
            &[0; 32],
            b"\x03\x02\x03\xd8\x04\x02\x05\xfb\xa5\xcf\x9c\x0astate",
        ]
        .concat()
    }

    #[test]
    fn version_1_opens_whole_and_is_what_is_written() {
        let dir = tempfile::tempdir().unwrap();
        let folder = folder(&dir, "key", 1000);
        let path = folder.new_path();
        folder.write(&path, &prefix(), b"state").unwrap();
        assert_eq!(fs::read(&path).unwrap(), version_1());
        assert_eq!(folder.list(), [(path.clone(), prefix(), 5)]);
        assert_eq!(folder.read(&path).unwrap(), b"state");
    }

    #[test]
    fn a_file_with_any_byte_changed_or_cut_off_or_under_another_key_is_refused_and_removed() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("key-1.kv");
        let flipped =
            |at| Vec::from_iter((0..).zip(version_1()).map(|(index, byte)| byte ^ u8::from(index == at)));
        let damaged = (0..version_1().len()).flat_map(|at| [flipped(at), version_1()[..at].into()]);
        for (key, bytes) in damaged.map(|bytes| ("key", bytes)).chain([("other", version_1())]) {
            fs::write(&path, bytes).unwrap();
            assert!(folder(&dir, key, 1000).read(&path).is_err() && !path.exists());
        }
    }

    #[test]
    fn the_least_recently_used_of_any_model_go_to_keep_the_budget() {
        let dir = tempfile::tempdir().unwrap();
        let write = |key, size| {
            let (folder, state) = (folder(&dir, key, 2500), vec![0; size]);
            let path = folder.new_path();
            folder.write(&path, &prefix(), &state).map(|()| path)
        };
        let paths = [("a", 200), ("b", 100)].map(|(key, age)| {
            let (path, then) = (write(key, 1000).unwrap(), SystemTime::now() - Duration::from_secs(age));
            File::options().write(true).open(&path).unwrap().set_modified(then).unwrap();
            path
        });
        PrefixFolder::touch(&paths[0]);
        assert!(write("c", 1000).unwrap().exists() && write("d", 2500).is_err());
        assert_eq!(paths.map(|path| path.exists()), [true, false]);
    }
}
