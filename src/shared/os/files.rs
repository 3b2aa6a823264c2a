//! Folders, and the handles of the standard streams.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use super::android::is_android;

/// The folder in which this user's programs keep what they can fetch again.
pub(crate) fn cache_dir() -> PathBuf {
    user_dir(dirs::cache_dir(), "XDG_CACHE_HOME", ".cache")
}

/// The folder in which this user's programs keep their settings.
pub(crate) fn config_dir() -> PathBuf {
    user_dir(dirs::config_dir(), "XDG_CONFIG_HOME", ".config")
}

fn user_dir(usual: Option<PathBuf>, variable: &str, name: &str) -> PathBuf {
    // `adb shell` gives `/` or `/data` as the home, and can write to neither.
    let has_home = || dirs::home_dir().is_some_and(|home| home.components().count() > 2);
    if is_android() && !has_home() && std::env::var_os(variable).is_none() {
        return Path::new("/data/local/tmp").join(name);
    }
    usual.unwrap_or_else(|| name.into())
}

/// An empty file that only its owner can open, and any folders above it. On Windows it takes after its folder.
pub(crate) fn create_private_file(path: &Path) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create_new(true).open(path)
}

/// A folder that only its owner can open. On Windows it takes after the one that it is in.
pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// A new file that can be opened at `path`, and whose bytes stay in memory.
#[cfg(any(target_os = "linux", target_os = "android"))]
pub(crate) fn create_memory_file(path: &Path) -> io::Result<File> {
    use std::os::{fd::AsRawFd, unix::fs::symlink};

    let file = File::from(rustix::fs::memfd_create("snapserve", rustix::fs::MemfdFlags::CLOEXEC)?);
    symlink(format!("/proc/self/fd/{}", file.as_raw_fd()), path)?;
    Ok(file)
}

/// A new file whose bytes Windows writes to the disk only if memory runs short, as it does a process's own.
/// The file keeps that attribute when it is overwritten.
#[cfg(windows)]
pub(crate) fn create_memory_file(path: &Path) -> io::Result<File> {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_ATTRIBUTE_TEMPORARY: u32 = 0x100;
    File::options().read(true).write(true).create_new(true).attributes(FILE_ATTRIBUTE_TEMPORARY).open(path)
}

#[cfg(not(any(target_os = "linux", target_os = "android", windows)))]
pub(crate) fn create_memory_file(_: &Path) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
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
