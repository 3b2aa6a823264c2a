//! An engine's measured costs, kept from one run to the next. A stored format: see docs/reference/file-formats.md.

use std::{
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{LocalModel, StoreError, digest::hex_digest, record};
use crate::shared::{device::Costs, ipc::EngineSpec};

const VERSION: u64 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Record {
    version: u64,
    engine: Subject,
    costs: Costs,
}

/// All that the costs depend on, and that live traffic would be slow to correct.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Subject {
    model: String,
    size: u64,
    modified: u64,
    devices: Vec<String>,
    ngl: i32,
    threads: usize,
    llama_cpp: String,
}

/// One file an engine, so that servers that share a data directory lose nothing of each other's.
#[derive(Debug, Clone)]
pub(crate) struct Calibration {
    path: PathBuf,
    subject: Subject,
}

impl Calibration {
    pub(crate) fn new(
        data_dir: &Path,
        file: &LocalModel,
        spec: &EngineSpec,
        cpu: &str,
        llama_cpp: &str,
    ) -> Self {
        let accelerators =
            spec.lane.accelerators.iter().map(|device| format!("{}: {}", device.name, device.description));
        let subject = Subject {
            model: file.path.display().to_string(),
            size: file.size,
            modified: file.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
            devices: accelerators.chain([format!("CPU: {cpu}")]).collect(),
            ngl: spec.lane.ngl(),
            threads: spec.threads,
            llama_cpp: llama_cpp.into(),
        };
        let digest = hex_digest(Sha256::new_with_prefix(serde_json::json!(subject).to_string()));
        Self { path: data_dir.join("calibration").join(format!("{}.json", &digest[..16])), subject }
    }

    /// `None` if there is nothing usable: the engine is then measured again.
    pub(crate) fn read(&self) -> Option<Costs> {
        let Record { costs, .. } = record::read(&self.path, VERSION)?;
        let is_sound = costs.step > 0.0
            && costs.token > 0.0
            && costs.load.min(costs.move_base).min(costs.move_token) >= 0.0;
        is_sound.then_some(costs)
    }

    pub(crate) fn write(&self, costs: Costs) -> Result<(), StoreError> {
        record::write(
            &self.path,
            &serde_json::json!(Record { version: VERSION, engine: self.subject.clone(), costs }),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// Users have this on disk. Add a case for a new version, and never change this one.
    const VERSION_1: &str = r#"{"version": 1, "engine": {"model": "/m.gguf", "size": 4, "modified": 5,
        "devices": ["CPU: x"], "ngl": 0, "threads": 2, "llama_cpp": "0.6.0"},
        "costs": {"load": 1.0, "step": 0.5, "token": 0.25, "move_base": 0.0, "move_token": 0.125}}"#;
    const COSTS: Costs = Costs { load: 1.0, step: 0.5, token: 0.25, move_base: 0.0, move_token: 0.125 };

    /// What is read of a file, and what it holds after a write.
    fn read_then_write(text: &str) -> (Option<Costs>, serde_json::Value) {
        let dir = tempfile::tempdir().unwrap();
        let subject = serde_json::from_str::<Record>(VERSION_1).unwrap().engine;
        let calibration = Calibration { path: dir.path().join("c.json"), subject };
        fs::write(&calibration.path, text).unwrap();
        let read = calibration.read();
        calibration.write(COSTS).unwrap();
        (read, fs::read_to_string(&calibration.path).unwrap().parse().unwrap())
    }

    #[test]
    fn version_1_opens_whole_however_it_was_saved() {
        let resaved = format!("\u{feff}{}", VERSION_1.replace('\n', "\r\n"));
        assert_eq!(read_then_write(&resaved), (Some(COSTS), VERSION_1.parse().unwrap()));
    }

    #[test]
    fn a_damaged_file_is_replaced_and_a_later_version_is_kept() {
        for damaged in ["{", &VERSION_1.replace("0.5", "0.0")] {
            assert_eq!(read_then_write(damaged), (None, VERSION_1.parse().unwrap()));
        }
        let later = VERSION_1.replace(r#""version": 1"#, r#""version": 2"#);
        assert_eq!(read_then_write(&later), (None, later.parse().unwrap()));
    }
}
