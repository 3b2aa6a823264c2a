//! Benchmark reports, a file each. A stored format: see docs/reference/file-formats.md.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};

use super::{StoreError, folder::children, record};
use crate::shared::text_file;

const VERSION: u64 = 1;

/// A report is given back as it was written, whichever release wrote it.
#[derive(Deserialize)]
struct Record {
    version: u64,
    report: Box<RawValue>,
}

pub(crate) struct Reports(PathBuf);

impl Reports {
    pub(crate) fn new(data_dir: &Path) -> Self {
        Self(data_dir.join("bench"))
    }

    pub(crate) fn add(&self, report: &impl Serialize) -> Result<(), StoreError> {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let path = self.0.join(format!("{now:014}-{:08x}.json", rand::random::<u32>()));
        record::write(&path, &json!({"version": VERSION, "report": report}))
    }

    /// The newest first, and a complaint of each file among them that cannot be read.
    pub(crate) fn newest(&self, count: usize) -> (Vec<Box<RawValue>>, Vec<String>) {
        let mut reports = Vec::new();
        let mut complaints = Vec::new();
        let files =
            children(&self.0).into_iter().rev().filter(|(name, _)| name.to_lowercase().ends_with(".json"));
        for (_, path) in files.take(count) {
            match text_file::read(&path).ok().and_then(|text| serde_json::from_str(&text).ok()) {
                Some(Record { version: VERSION, report }) => reports.push(report),
                _ => complaints.push(format!("{} is damaged, or of a later release", path.display())),
            }
        }
        (reports, complaints)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users have this on disk. Add a case for a new version, and never change this one.
    const VERSION_1: &str = r#"{"version": 1, "report": {"schema_version": "4", "cell_id": "old"}}"#;

    #[test]
    fn version_1_opens_whole_beside_new_reports_and_a_damaged_file_is_named() {
        let dir = tempfile::tempdir().unwrap();
        let reports = Reports::new(dir.path());
        reports.add(&json!({"cell_id": "new"})).unwrap();
        std::fs::write(reports.0.join("00000000000002-a.JSON"), format!("\u{feff}{VERSION_1}\r\n")).unwrap();
        std::fs::write(reports.0.join("00000000000001-b.json"), "{").unwrap();
        let (read, complaints) = reports.newest(9);
        assert_eq!(json!(read), json!([{"cell_id": "new"}, {"schema_version": "4", "cell_id": "old"}]));
        assert!(complaints[0].contains("1-b.json is damaged") && reports.newest(1).0.len() == 1);
    }
}
