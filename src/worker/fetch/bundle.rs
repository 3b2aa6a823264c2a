//! Gives a QAIRT bundle the form in which llama.cpp reads a vocabulary.

use serde_json::json;
use tempfile::{NamedTempFile, TempPath};

use super::import;
use crate::shared::store::{Bundle, StoreError, error::At};

/// Writes a bundle's tokenizer and chat template as a GGUF file, so that one prompt builder serves
/// both runtimes.
pub(crate) fn vocabulary_gguf(bundle: &Bundle) -> Result<TempPath, StoreError> {
    let path = NamedTempFile::new().at(&std::env::temp_dir())?.into_temp_path();
    let ids = json!({"eos_token_id": bundle.end_tokens().first()});
    import::write_vocabulary(&bundle.dir, bundle.vocabulary_size(), &ids, &path)?;
    Ok(path)
}
