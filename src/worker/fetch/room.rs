//! Checks that the disk has room, before work that would fill it halfway through.

use std::path::Path;

use bytesize::ByteSize;

use crate::shared::store::StoreError;

/// `dir` must exist. If the system cannot tell how much is free there, the work is tried.
pub(super) fn check(dir: &Path, needed: u64) -> Result<(), StoreError> {
    match fs4::available_space(dir) {
        Ok(free) if free < needed => {
            Err(StoreError::NoRoom { dir: dir.into(), needed: ByteSize(needed), free: ByteSize(free) })
        }
        _ => Ok(()),
    }
}
