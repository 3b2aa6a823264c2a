//! Folders, and the handles of the standard streams.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::android::is_android;

/// The folder in which this user's programs keep what they can fetch again.
pub(crate) fn cache_dir() -> PathBuf {
    // `adb shell` gives `/` or `/data` as the home, and can write to neither.
    let has_home = || dirs::home_dir().is_some_and(|home| home.components().count() > 2);
    if is_android() && !has_home() && std::env::var_os("XDG_CACHE_HOME").is_none() {
        return "/data/local/tmp/.cache".into();
    }
    dirs::cache_dir().unwrap_or_else(|| ".cache".into())
}

/// A folder that only its owner can open. On Windows it takes after the one that it is in.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Another handle to what standard input now is.
pub(crate) fn clone_stdin() -> io::Result<File> {
    clone(io::stdin())
}

/// Another handle to what standard output now is.
pub(crate) fn clone_stdout() -> io::Result<File> {
    clone(io::stdout())
}

#[cfg(unix)]
fn clone(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

#[cfg(windows)]
fn clone(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    stream.as_handle().try_clone_to_owned().map(File::from)
}
