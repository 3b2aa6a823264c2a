//! The one error of these wrappers.

use std::ffi::{CString, OsStr};

/// What llama.cpp gave as the reason for a failure.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{0}")]
pub(crate) struct LlamaError(pub(super) String);

pub(super) fn c_string(text: impl AsRef<OsStr>) -> Result<CString, LlamaError> {
    CString::new(text.as_ref().as_encoded_bytes()).map_err(|error| LlamaError(error.to_string()))
}
