//! Lists folders. One that is missing or cannot be read lists as empty.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

/// Names and paths, sorted. The `._` files in which macOS keeps other files' attributes are left out.
pub(crate) fn children(dir: &Path) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path()))).collect();
    entries.retain(|(name, _)| !name.starts_with("._"));
    entries.sort();
    entries
}

/// What lies two levels down, named `child/grandchild`.
pub(crate) fn grandchildren(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    children(dir).into_iter().flat_map(|(child, dir)| {
        children(&dir).into_iter().map(move |(grandchild, path)| (format!("{child}/{grandchild}"), path))
    })
}

/// The names and sizes of the files one and two levels down.
pub(crate) fn files_in(dir: &Path) -> Vec<(String, u64)> {
    let entries = children(dir).into_iter().chain(grandchildren(dir));
    entries
        .filter_map(|(name, path)| Some((name, path.metadata().ok().filter(|file| file.is_file())?.len())))
        .collect()
}

/// The path that a variable names, unless it is empty.
pub(crate) fn path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).and_then(|value| std::path::absolute(value).ok())
}
