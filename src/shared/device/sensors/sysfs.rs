//! Reads the small text files of sysfs.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub(super) fn folders(root: &Path, dir: &str, prefix: &'static str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(root.join(dir)).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_string_lossy().starts_with(prefix))
        .map(|entry| entry.path())
}

pub(super) fn text(dir: &Path, file: &str) -> Option<String> {
    Some(fs::read_to_string(dir.join(file)).ok()?.trim().into())
}

pub(super) fn number(dir: &Path, file: &str) -> Option<f64> {
    text(dir, file)?.parse().ok()
}

/// `files` are `name=text`, with spaces between them.
#[cfg(test)]
pub(super) fn write(root: &Path, dir: &str, files: &str) {
    fs::create_dir_all(root.join(dir)).unwrap();
    for (name, text) in files.split(' ').filter_map(|file| file.split_once('=')) {
        fs::write(root.join(dir).join(name), format!("{text}\n")).unwrap();
    }
}
