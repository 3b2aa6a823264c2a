//! Stores a QAIRT bundle from a zip file or a folder.

use std::{
    fs::File,
    io::{self, BufReader},
    path::{Path, PathBuf},
};

use zip::ZipArchive;

use crate::{
    shared::ipc::PullStage,
    shared::store::{
        Bundle, LocalModel, StoreError, bundle,
        error::At,
        folder::children,
        local_store::Locked,
        manifest::{self, Entry, Manifest},
        variant::base_name,
    },
    worker::fetch::{progress, room, vocabulary_gguf},
};

pub(super) fn is_zip(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

pub(super) fn is_damaged(zip: &Path) -> bool {
    let read_all = || {
        let mut archive = ZipArchive::new(BufReader::new(File::open(zip)?))?;
        (0..archive.len())
            .try_for_each(|index| io::copy(&mut archive.by_index(index)?, &mut io::sink()).map(drop))
    };
    read_all().is_err()
}

pub(super) fn publish(
    locked: &Locked,
    source: &Path,
    mut manifest: Manifest,
) -> Result<LocalModel, StoreError> {
    locked.publish(&manifest.quant.clone(), |dir| {
        room::check(dir, unpacked_size(source).at(source)?)?;
        if source.is_dir() { copy(source, dir) } else { extract(source, dir) }.at(source)?;
        if !dir.join(bundle::CONFIG).exists() {
            return Err(format!("it holds no {}, so it is not a bundle that Genie can run", bundle::CONFIG))
                .at(source);
        }
        // This finds a missing file or an unknown tokenizer now, and not at the first request.
        vocabulary_gguf(&Bundle::open(&dir.join(bundle::CONFIG))?)?;
        for (name, path) in children(dir) {
            manifest.files.push(Entry { name, size: path.metadata().at(&path)?.len(), sha256: None });
        }
        manifest.files.sort_by_key(|entry| entry.name != bundle::CONFIG);
        Ok(manifest)
    })
}

fn unpacked_size(source: &Path) -> io::Result<u64> {
    if source.is_dir() {
        return Ok(bundle::size_of_folder(source));
    }
    let archive = ZipArchive::new(BufReader::new(File::open(source)?))?;
    Ok(archive.decompressed_size().unwrap_or_default().try_into().unwrap_or(u64::MAX))
}

/// Leaves out hidden files, such as those that macOS adds, and a name that the store needs itself.
fn is_kept(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('.') && !name.eq_ignore_ascii_case(manifest::FILE_NAME)
}

/// The names and paths of the files in an exported bundle's folder that are stored.
pub(super) fn files_of(folder: &Path) -> Vec<(String, PathBuf)> {
    let deeper = bundle::SUBFOLDERS.iter().flat_map(|name| children(&folder.join(name)));
    children(folder)
        .into_iter()
        .chain(deeper)
        .filter(|(name, path)| is_kept(name) && path.is_file())
        .collect()
}

fn copy(folder: &Path, dir: &Path) -> io::Result<()> {
    // Not `fs::copy`, which would carry over a read-only file's permissions.
    for (name, path) in files_of(folder) {
        io::copy(&mut File::open(path)?, &mut File::create(dir.join(name))?)?;
    }
    Ok(())
}

/// Only an entry's last component is used, so none can lead out of `dir`.
fn extract(zip: &Path, dir: &Path) -> io::Result<()> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(zip)?))?;
    let bar = progress::begin(PullStage::Unpacking, archive.decompressed_size().unwrap_or_default() as u64);
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = base_name(&String::from_utf8_lossy(entry.name_raw())).to_owned();
        if entry.is_file() && is_kept(&name) {
            let named = |error: io::Error| io::Error::other(format!("{}: {error}", name.escape_debug()));
            let mut file = File::create_new(dir.join(&name)).map_err(named)?;
            io::copy(&mut bar.wrap_read(entry), &mut file).map_err(named)?;
        }
    }
    bar.finish_and_clear();
    Ok(())
}
