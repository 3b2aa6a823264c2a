//! Tells whether this is Android, and asks it for its properties.

use std::{path::Path, process::Command, sync::LazyLock};

const GETPROP: &str = "/system/bin/getprop";

/// The static binary for Android is built for Linux with musl, so it finds out when it runs.
pub(crate) fn is_android() -> bool {
    static IS_ANDROID: LazyLock<bool> = LazyLock::new(|| {
        cfg!(target_os = "android") || (cfg!(target_env = "musl") && Path::new(GETPROP).exists())
    });
    *IS_ANDROID
}

pub(super) fn property(name: &str) -> Option<String> {
    let output = Command::new(GETPROP).arg(name).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
