//! A CPU engine's tuning, kept from one run to the next. A stored format: see docs/reference/file-formats.md.

use std::path::{Path, PathBuf};

use serde_json::json;
use sha2::{Digest, Sha256};

use super::{LocalModel, StoreError, digest::hex_digest, record};
use crate::shared::{device::Tuning, ipc::EngineSpec};

const VERSION: u64 = 1;

/// Named for all that the tuning depends on.
pub(crate) fn tuning_file(data_dir: &Path, file: &LocalModel, spec: &EngineSpec, cpu: &str) -> PathBuf {
    let settings =
        (spec.threads, spec.has_fixed_threads, &spec.cpus, &spec.settings.kernels, spec.settings.cache_type);
    let subject =
        format!("{:?}", (&file.path, file.size, file.modified, cpu, settings, env!("CARGO_PKG_VERSION")));
    data_dir.join("tuning").join(format!("{}.json", &hex_digest(Sha256::new_with_prefix(subject))[..16]))
}

pub(crate) fn read_tuning(path: &Path) -> Option<Tuning> {
    record::read(path, VERSION)
}

pub(crate) fn write_tuning(path: &Path, Tuning { decode_threads, batch }: Tuning) -> Result<(), StoreError> {
    record::write(path, &json!({"version": VERSION, "decode_threads": decode_threads, "batch": batch}))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users have this on disk. Add a case for a new version, and never change this one.
    const VERSION_1: &str = r#"{"version": 1, "decode_threads": 6, "batch": 128}"#;

    #[test]
    fn version_1_opens_whole_and_so_does_what_is_written() {
        let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let tuning = Tuning { decode_threads: 6, batch: 128 };
        std::fs::write(&path, format!("\u{feff}{VERSION_1}\r\n")).unwrap();
        assert_eq!(read_tuning(&path), Some(tuning));
        write_tuning(&path, Tuning { batch: 256, ..tuning }).unwrap();
        assert_eq!(read_tuning(&path), Some(Tuning { batch: 256, ..tuning }));
    }
}
