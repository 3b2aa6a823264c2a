//! The installed QAIRT, as far as its files tell. Nothing is loaded, so any process may ask.

use std::{fmt, fs, path::PathBuf, sync::LazyLock};

use regex::bytes::Regex;

use crate::shared::os;

/// A release of QAIRT. Its patch number does not decide what it runs, and is left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct QairtVersion(pub u32, pub u32);

impl QairtVersion {
    /// Reads the beginning of a text such as `2.51.0.260929181845`.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split('.').map(|number| number.parse().ok());
        Some(Self(numbers.next()??, numbers.next()??))
    }

    /// The version in the first group of the pattern's first match.
    pub(crate) fn find(pattern: &Regex, bytes: &[u8]) -> Option<Self> {
        Self::parse(str::from_utf8(&pattern.captures(bytes)?[1]).ok()?)
    }
}

impl fmt::Display for QairtVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

static LIBRARY_VERSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"AISW_VERSION: ([0-9.]+)").expect("the pattern is valid"));
/// QAIRT reaches each version of the NPU through a library of its own.
static STUB: LazyLock<Regex> =
    LazyLock::new(|| Regex::new("QnnHtpV([0-9]+)Stub").expect("the pattern is valid"));

pub(crate) struct Qairt {
    /// libGenie's path, or its bare name if it was not found.
    pub library: PathBuf,
    pub version: Option<QairtVersion>,
}

impl Qairt {
    pub(crate) fn installed() -> Self {
        let library = os::genie_library(&os::program_dir());
        let bytes = library.is_absolute().then(|| fs::read(&library).ok()).flatten();
        Self { version: bytes.and_then(|bytes| QairtVersion::find(&LIBRARY_VERSION, &bytes)), library }
    }

    /// Refuses a bundle that a later QAIRT has compiled. The error reads on from the bundle's name.
    pub(crate) fn check_bundle(&self, compiler: Option<QairtVersion>) -> Result<(), String> {
        match self.version.zip(compiler) {
            Some((installed, needed)) if installed < needed => {
                Err(format!("needs QAIRT {needed} or later, and {installed} is installed"))
            }
            _ => Ok(()),
        }
    }

    /// Refuses an NPU that it has no code for. The emulator has code for none, and is not refused.
    pub(crate) fn check_npu(&self, hexagon: u32) -> Result<(), String> {
        let files =
            self.library.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten().flatten();
        let version_of = |file: fs::DirEntry| -> Option<u32> {
            str::from_utf8(&STUB.captures(file.file_name().as_encoded_bytes())?[1]).ok()?.parse().ok()
        };
        let versions = std::collections::BTreeSet::from_iter(files.filter_map(version_of));
        if versions.is_empty() || versions.contains(&hexagon) {
            return Ok(());
        }
        let names = Vec::from_iter(versions.iter().map(|version| format!("v{version}"))).join(", ");
        Err(format!("this NPU is Hexagon v{hexagon}, and the installed QAIRT runs only {names}"))
    }
}
