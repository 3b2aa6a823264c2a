//! Tells whether two programs agree on the layout of frames, which carry no version of their own.

use std::sync::LazyLock;

use include_dir::{Dir, include_dir};

use crate::shared::device::CacheType;

/// The source of every type that travels in a frame.
const FOLDERS: [Dir; 3] = [
    include_dir!("$CARGO_MANIFEST_DIR/src/shared/ipc"),
    include_dir!("$CARGO_MANIFEST_DIR/src/shared/job"),
    include_dir!("$CARGO_MANIFEST_DIR/src/shared/device"),
];
const SETTINGS: &[u8] = include_bytes!("../config/worker.rs");

/// The first frame that a worker writes. The server talks only to a worker whose id is its own.
pub(crate) static BUILD_ID: LazyLock<String> = LazyLock::new(|| {
    let mut checksum = crc32fast::Hasher::new();
    for file in FOLDERS.iter().flat_map(Dir::files) {
        checksum.update(file.contents());
    }
    checksum.update(SETTINGS);
    // This type travels in frames too, and its source is in another crate.
    checksum.update(format!("{:?}", CacheType::ALL).as_bytes());
    format!("{}+{:08x}", env!("CARGO_PKG_VERSION"), checksum.finalize())
});
