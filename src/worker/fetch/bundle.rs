//! Gives a QAIRT bundle the form in which llama.cpp reads a vocabulary.

use tempfile::{NamedTempFile, TempPath};

use super::{import, turns};
use crate::shared::store::{Bundle, StoreError, error::At};

/// Writes a bundle's tokens and chat template as a GGUF file, so that one prompt builder serves
/// both runtimes.
pub(crate) fn vocabulary_gguf(bundle: &Bundle) -> Result<TempPath, StoreError> {
    let path = NamedTempFile::new().at(&std::env::temp_dir())?.into_temp_path();
    import::write_vocabulary(bundle, || turns::template(bundle), &path)?;
    Ok(path)
}
