//! What context binaries say of the graphs in them.

use std::{
    collections::BTreeSet,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::bytes::Regex;

use crate::shared::device::QairtVersion;

/// AI Hub's, for a bundle that does not say.
const USUAL_PREFILL_WIDTH: usize = 128;
/// A context binary names its graphs within this many bytes of its start.
const HEADER_BYTES: u64 = 1 << 20;

/// A graph called `ar128_cl4096` takes 128 tokens at once, in a context of 4,096.
static GRAPH_NAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)(?:\b|_)ar([0-9]{1,4})_c(?:l([0-9]{1,7})|tx)").expect("the pattern is valid")
});
static BUILD_ID: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"v([0-9]+\.[0-9]+)\.[0-9]+\.[0-9]{12}").expect("the pattern is valid"));

pub(crate) struct Graphs {
    /// The most tokens that a graph takes at once.
    pub prefill_width: usize,
    /// Genie moves on to a longer context as the sequence grows.
    pub has_several_contexts: bool,
    pub compiler: Option<QairtVersion>,
}

impl Graphs {
    pub(super) fn read(binaries: &[PathBuf]) -> Self {
        let header = Vec::from_iter(binaries.iter().filter_map(|path| header(path))).concat();
        let numbers = |group| {
            let found = GRAPH_NAME.captures_iter(&header).filter_map(|found| found.get(group));
            BTreeSet::from_iter(
                found.filter_map(|number| str::from_utf8(number.as_bytes()).ok()?.parse().ok()),
            )
        };
        Self {
            prefill_width: numbers(1).pop_last().unwrap_or(USUAL_PREFILL_WIDTH),
            has_several_contexts: numbers(2).len() > 1,
            compiler: QairtVersion::find(&BUILD_ID, &header),
        }
    }
}

/// The file's name, and its first bytes.
fn header(binary: &Path) -> Option<Vec<u8>> {
    let mut text = format!(" {} ", binary.file_name()?.display()).into_bytes();
    File::open(binary).ok()?.take(HEADER_BYTES).read_to_end(&mut text).ok()?;
    Some(text)
}
