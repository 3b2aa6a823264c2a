//! Downloads one file: resumed, retried and checked.

use std::{
    fs::{self, File},
    io::{self, Read, Seek, Write},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use indicatif::ProgressBar;
use reqwest::StatusCode;
use sha2::{Digest, Sha256};

use super::{
    client::{HubClient, RemoteFile},
    progress, ranges,
};
use crate::shared::{
    ipc::PullStage,
    store::{StoreError, digest::hex_digest, error::At},
};

/// Attempts in a row that may fail without getting further.
const ATTEMPTS: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const BUFFER_BYTES: usize = 1 << 18;

/// Named by content, or by a URL that holds the commit, so that bytes of two versions never mix.
fn destination(file: &RemoteFile, dir: &Path) -> PathBuf {
    dir.join(file.sha256.clone().unwrap_or_else(|| hex_digest(Sha256::new_with_prefix(file.url.as_str()))))
}

/// The bytes of these files that earlier attempts have not left in `dir`.
pub(super) fn remaining(files: &[RemoteFile], dir: &Path) -> u64 {
    let of_file = |file: &RemoteFile| {
        let whole = destination(file, dir);
        let held = whole.metadata().or_else(|_| whole.with_extension("part").metadata());
        file.size.unwrap_or(0).saturating_sub(held.map_or(0, |held| held.len()))
    };
    files.iter().map(of_file).fold(0, u64::saturating_add)
}

/// Gives the whole, checked file in `dir`. After an error, the next call goes on from what is there.
pub(super) fn download(hub: &HubClient, file: &RemoteFile, dir: &Path) -> Result<PathBuf, StoreError> {
    let whole = destination(file, dir);
    if whole.exists() {
        return Ok(whole);
    }
    let mut part = Part::open(whole.with_extension("part"))?;
    let resumed = part.length > 0;
    let bar = progress::begin(PullStage::Downloading(file.name.clone()), file.size.unwrap_or(0));
    if bar.is_hidden() {
        tracing::info!("downloading {}", file.name.escape_debug());
    }
    part.complete(hub, file, &bar)?;
    if resumed && part.damage(file).is_some() {
        // What the earlier attempt left may be at fault, and not the hub.
        part.clear()?;
        part.complete(hub, file, &bar)?;
    }
    if let Some(cause) = part.damage(file) {
        fs::remove_file(&part.path).at(&part.path)?;
        return Err(StoreError::Damaged { file: file.name.clone(), cause });
    }
    bar.finish();
    part.file.sync_all().and_then(|()| fs::rename(&part.path, &whole)).at(&whole)?;
    Ok(whole)
}

/// An unfinished download, with the digest of what it holds.
struct Part {
    path: PathBuf,
    file: File,
    length: u64,
    hasher: Sha256,
}

impl Part {
    fn open(path: PathBuf) -> Result<Self, StoreError> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path).at(&path)?;
        let mut part = Self { path, file, length: 0, hasher: Sha256::new() };
        let mut buffer = vec![0; BUFFER_BYTES];
        while let count @ 1.. = part.file.read(&mut buffer).at(&part.path)? {
            part.count(&buffer[..count]);
        }
        Ok(part)
    }

    fn complete(&mut self, hub: &HubClient, file: &RemoteFile, bar: &ProgressBar) -> Result<(), StoreError> {
        if file.size.is_none() {
            // Nothing would tell a whole part from a cut one.
            self.clear()?;
        }
        let mut failures = 0;
        let mut furthest = self.length;
        while file.size.is_none_or(|size| self.length < size) {
            let error = match self.transfer(hub, file, bar) {
                Err(error @ StoreError::Network { .. }) => error,
                result => return result,
            };
            failures = if self.length > furthest { 1 } else { failures + 1 };
            furthest = furthest.max(self.length);
            if failures == ATTEMPTS {
                return Err(error);
            }
            bar.suspend(|| tracing::warn!("{error}; trying again"));
            thread::sleep(RETRY_PAUSE);
        }
        Ok(())
    }

    fn transfer(&mut self, hub: &HubClient, file: &RemoteFile, bar: &ProgressBar) -> Result<(), StoreError> {
        let is_large = file.size.is_some_and(|size| size - self.length > ranges::LENGTH);
        let end = if is_large { self.length + ranges::LENGTH } else { u64::MAX };
        let mut response = hub.get(file, &(self.length..end))?;
        let is_partial = response.status() == StatusCode::PARTIAL_CONTENT;
        if !is_partial {
            self.clear()?;
        }
        bar.set_position(self.length);
        bar.reset_eta();
        if is_large && is_partial {
            return ranges::download(hub, file, (self.length, response), bar, |bytes| self.append(bytes));
        }
        let failed = |error: io::Error| StoreError::network(&file.url, &error);
        let mut buffer = vec![0; BUFFER_BYTES];
        while file.size.is_none_or(|size| self.length <= size)
            && let count @ 1.. = response.read(&mut buffer).map_err(failed)?
        {
            self.append(&buffer[..count])?;
            bar.set_position(self.length);
        }
        if file.size.is_some_and(|size| self.length < size) {
            return Err(failed(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(())
    }

    fn damage(&self, file: &RemoteFile) -> Option<String> {
        let digest = hex_digest(self.hasher.clone());
        match (file.size, &file.sha256) {
            (Some(size), _) if size != self.length => {
                Some(format!("it is not the {size} bytes that the hub lists"))
            }
            (_, Some(listed)) if *listed != digest => {
                Some(format!("its SHA-256 is {digest}, and the hub lists {listed}"))
            }
            _ => None,
        }
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        self.file.write_all(bytes).at(&self.path)?;
        self.count(bytes);
        Ok(())
    }

    fn count(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.length += bytes.len() as u64;
    }

    fn clear(&mut self) -> Result<(), StoreError> {
        self.length = 0;
        self.hasher = Sha256::new();
        self.file.set_len(0).and_then(|()| self.file.rewind()).at(&self.path)
    }
}
