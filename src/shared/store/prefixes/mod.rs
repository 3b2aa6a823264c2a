//! Saved sequences on disk, a file each. A stored format: see docs/reference/file-formats.md.

mod files;
mod label;
mod plain;
mod sealed;

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use self::files::{EXTENSION, folder, folder_at};
pub(crate) use self::{
    plain::PlainFile,
    sealed::{SealedFile, Sealing, Segment},
};
use super::{
    LocalModel,
    cache_folder::{self, short_digest},
};
use crate::shared::{
    ipc::EngineSpec,
    job::{Prefix, PrefixFolder},
};

/// The states of a file's segments, as they are read.
type States<'a> = dyn Iterator<Item = io::Result<Vec<u8>>> + 'a;

/// Removes what was saved for the model at this path.
pub(super) fn forget(data_dir: &Path, model: &Path) {
    folder(data_dir).remove(&short_digest(model));
}

pub(super) fn forget_all(data_dir: &Path) {
    folder(data_dir).remove("");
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
        let layout = (spec.context, spec.settings.cache_type, llama, std::env::consts::ARCH);
        let key = format!("{}-{}", short_digest(&file.path), short_digest((weights, layout)));
        Self { dir: folder(data_dir).dir, key, budget }
    }

    /// Each file that has a whole label. The least recently used is first.
    pub(crate) fn list(&self) -> Vec<SealedFile> {
        let open = |(path, _): (PathBuf, u64)| {
            let opened = SealedFile::open(&path);
            let warn =
                |error: &io::Error| tracing::warn!("{}: {error}, so it is passed over", path.display());
            opened.inspect_err(warn).ok().map(|(sealed, _)| sealed)
        };
        folder_at(&self.dir).by_age(&self.key).into_iter().filter_map(open).collect()
    }

    /// Opens the segments that a prefix reaches the end of, and has them joined. A damaged file is removed.
    pub(crate) fn read(
        path: &Path,
        prefix: &Prefix,
        join: impl FnOnce(&mut States) -> io::Result<Vec<u8>>,
    ) -> io::Result<Vec<u8>> {
        let read = || {
            let (sealed, file) = SealedFile::open(path)?;
            join(&mut sealed.states(file, prefix.scope, &prefix.tokens))
        };
        read().map_err(|error: io::Error| {
            _ = fs::remove_file(path);
            io::Error::new(error.kind(), format!("{}: {error}", path.display()))
        })
    }

    /// Notes that a file was of use, so that it is among the last to go.
    pub(crate) fn touch(path: &Path) {
        cache_folder::touch(path);
    }

    pub(crate) fn new_path(&self) -> PathBuf {
        self.dir.join(format!("{}-{:016x}.{EXTENSION}", self.key, rand::random::<u64>()))
    }

    /// First removes the files that were used longest ago, of any model, until this one fits.
    pub(crate) fn write(
        &self,
        path: &Path,
        sealing: Sealing,
        states: impl Iterator<Item = impl AsRef<[u8]>>,
    ) -> io::Result<()> {
        let Some(room) = self.budget.checked_sub(sealing.bytes) else {
            return Err(io::Error::other("it is larger than --cache-disk"));
        };
        let folder = folder_at(&self.dir);
        let _lock = folder.lock()?;
        folder.shrink_to(room)?;
        folder.replace(path, |file| sealing.write(states, file))
    }
}

#[cfg(test)]
mod tests {
    use std::{
        fs::File,
        time::{Duration, SystemTime},
    };

    use base64::{Engine, prelude::BASE64_STANDARD};

    use super::*;
    use crate::shared::job::{Scope, Token};

    const TOKENS: [Token; 3] = [1, -2, 300];
    const SEGMENTS: [Segment; 2] = [Segment { end: 2, bytes: 5 }, Segment { end: 3, bytes: 6 }];
    /// Users have this on disk. Add a case for a new version, and never change this one.
    const VERSION_2: &str = "c25hcGt2MDJFAAAAFWjimgcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHBwcHAgIFfA1h47mLgLG3\
        KmpEr9zubAMG16ciEZVOmjFIvSt0R/Nk7BEjVLUN0E1gy4HYEPytT5cZalEEbMKknycF4dB9hZoP5Nskl2Gq4tRH07A=";

    fn folder(dir: &tempfile::TempDir, key: &str, budget: u64) -> PrefixFolder {
        PrefixFolder { dir: dir.path().into(), key: key.into(), budget }
    }

    fn read(path: &Path, tokens: &[Token]) -> io::Result<Vec<u8>> {
        let prefix = Prefix { tokens: tokens.into(), ..Prefix::default() };
        PrefixFolder::read(path, &prefix, |states| Ok(states.collect::<io::Result<Vec<_>>>()?.concat()))
    }

    #[test]
    fn version_2_opens_whole_and_is_what_is_written() {
        let dir = tempfile::tempdir().unwrap();
        let folder = folder(&dir, "key", 1000);
        let path = folder.new_path();
        let sealing = Sealing::with_salt([7; 32], &path, Scope::default(), &TOKENS, &SEGMENTS);
        folder.write(&path, sealing, ["first", "second"].into_iter()).unwrap();
        assert_eq!(BASE64_STANDARD.encode(fs::read(&path).unwrap()), VERSION_2);
        assert_eq!(read(&path, &TOKENS).unwrap(), b"firstsecond");
    }

    #[test]
    fn a_prompt_opens_only_the_segments_that_it_holds_whole_and_only_in_their_scope() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("key-1.kv");
        fs::write(&path, BASE64_STANDARD.decode(VERSION_2).unwrap()).unwrap();
        let listed = folder(&dir, "key", 0).list();
        let opened = |scope, tokens: &[Token]| listed[0].opened_by(scope, tokens).count();
        let prompts: [&[Token]; 4] = [&[1], &[0, -2, 300], &[1, -2, 299], &[1, -2, 300, 4]];
        assert_eq!(prompts.map(|tokens| opened(Scope::default(), tokens)), [0, 0, 1, 2]);
        assert_eq!(opened(Scope::default().within(b"key"), &TOKENS), 0);
        assert_eq!(read(&path, &TOKENS[..2]).unwrap(), b"first");
        assert!(read(&path, &[1, -2, 299]).is_err());
    }

    #[test]
    fn a_file_with_any_byte_changed_or_cut_off_or_under_another_key_is_refused_and_removed() {
        let dir = tempfile::tempdir().unwrap();
        let whole = BASE64_STANDARD.decode(VERSION_2).unwrap();
        let flipped =
            |at| Vec::from_iter((0..).zip(&whole).map(|(index, byte)| byte ^ u8::from(index == at)));
        let damaged = (0..whole.len()).flat_map(|at| [flipped(at), whole[..at].into()]);
        for (key, bytes) in damaged.map(|bytes| ("key", bytes)).chain([("other", whole.clone())]) {
            let path = folder(&dir, key, 0).new_path();
            fs::write(&path, bytes).unwrap();
            assert!(read(&path, &TOKENS).is_err() && !path.exists());
        }
    }

    #[test]
    fn the_least_recently_used_of_any_model_go_to_keep_the_budget() {
        let dir = tempfile::tempdir().unwrap();
        let write = |key, bytes| {
            let folder = folder(&dir, key, 2500);
            let path = folder.new_path();
            let sealing = Sealing::new(&path, Scope::default(), &TOKENS, &[Segment { end: 3, bytes }]);
            folder.write(&path, sealing, [vec![0; bytes]].into_iter()).map(|()| path)
        };
        let paths = [("a", 200), ("b", 100)].map(|(key, age)| {
            let path = write(key, 1000).unwrap();
            let then = SystemTime::now() - Duration::from_secs(age);
            File::options().write(true).open(&path).unwrap().set_modified(then).unwrap();
            path
        });
        PrefixFolder::touch(&paths[0]);
        assert!(write("c", 1000).unwrap().exists() && write("d", 2500).is_err());
        assert_eq!(paths.map(|path| path.exists()), [true, false]);
    }
}
