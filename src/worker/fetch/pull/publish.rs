//! Runs an import, and makes its result a stored model.

use crate::{
    shared::store::{
        LocalModel, StoreError,
        error::At,
        local_store::Locked,
        manifest::{Entry, Manifest},
    },
    worker::fetch::import::{self, Checkpoint, Import},
};

pub(super) fn publish_import(
    locked: &Locked,
    import: &Import,
    checkpoint: &Checkpoint,
    mut manifest: Manifest,
) -> Result<LocalModel, StoreError> {
    manifest.importer = Some(import::VERSION);
    tracing::info!("importing {} at {}", manifest.repository, manifest.quant);
    locked.publish(import.quant(), |dir| {
        for name in import.write(checkpoint, &manifest.repository, dir)? {
            let path = dir.join(&name);
            manifest.files.push(Entry { name, size: path.metadata().at(&path)?.len(), sha256: None });
        }
        Ok(manifest)
    })
}
