//! Finds the models that Ollama has downloaded. Its folder is never written to.
//!
//! ```text
//! manifests/<host>/<namespace>/<model>/<tag>   lists a model's layers
//! blobs/sha256-<digest>                        one layer: a GGUF file, a text or some settings
//! ```

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::{
    Cache, Defaults, LocalModel, Stored,
    folder::{grandchildren, path_variable},
    model::Extras,
};
use crate::shared::text_file;

/// Ollama leaves these out of a model's name.
const USUAL_PREFIXES: [&str; 2] = ["registry.ollama.ai/library/", "registry.ollama.ai/"];
/// Where its service keeps them on Linux.
const SYSTEM_FOLDER: &str = "/usr/share/ollama/.ollama/models";

#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
}

pub(super) fn folders() -> Vec<PathBuf> {
    match path_variable("OLLAMA_MODELS") {
        Some(folder) => vec![folder],
        None => vec![dirs::home_dir().unwrap_or_default().join(".ollama/models"), SYSTEM_FOLDER.into()],
    }
}

/// The models whose ids `keep` takes. An id is Ollama's own name for the model, with its tag.
pub(super) fn scan(folder: &Path, keep: &dyn Fn(&str) -> bool) -> Vec<Stored> {
    let mut models = Vec::new();
    for (owner, dir) in grandchildren(&folder.join("manifests")) {
        for (name_and_tag, manifest) in grandchildren(&dir) {
            let full = format!("{owner}/{name_and_tag}");
            let short = USUAL_PREFIXES.iter().find_map(|prefix| full.strip_prefix(prefix)).unwrap_or(&full);
            let (name, tag) = short.rsplit_once('/').unwrap_or_default();
            let id = format!("{name}:{tag}");
            if keep(&id) {
                models
                    .extend(read(folder, &manifest, id).map(|own| Stored::of(own, name, tag, Cache::Ollama)));
            }
        }
    }
    models
}

/// `None` if it has no weights here, as a model in Ollama's cloud, or if they are not all of it.
fn read(folder: &Path, manifest: &Path, id: String) -> Option<LocalModel> {
    let Manifest { layers } = serde_json::from_str(&text_file::read(manifest).ok()?).ok()?;
    let blob = |kind: &str| {
        let layer =
            layers.iter().find(|layer| layer.media_type == format!("application/vnd.ollama.image.{kind}"))?;
        let digest = layer.digest.strip_prefix("sha256:")?;
        digest
            .bytes()
            .all(|byte| byte.is_ascii_hexdigit())
            .then(|| folder.join(format!("blobs/sha256-{digest}")))
    };
    if blob("adapter").is_some() {
        return None;
    }
    let text = |kind| text_file::read(&blob(kind)?).ok();
    let parameters = text("params").and_then(|text| text.parse().ok()).unwrap_or_default();
    let extras = Extras {
        projector: blob("projector"),
        system_prompt: text("system"),
        sampling: Defaults::of_ollama(&parameters),
    };
    Some(LocalModel { extras, ..LocalModel::at(id, blob("model")?).ok()? })
}
