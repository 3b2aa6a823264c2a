//! The refusal of a checkpoint that the importer does not know how to convert.

use crate::shared::store::StoreError;

pub(super) fn cannot_import(what: impl std::fmt::Display) -> StoreError {
    StoreError::CannotImport(format!("cannot import {what}"))
}
