//! Makes a stored model of an import, or of files that are downloaded as they are.

use std::fs;

use crate::{
    shared::store::{
        LocalModel, StoreError,
        error::At,
        local_store::Locked,
        manifest::{Entry, Manifest},
        variant::base_name,
    },
    worker::fetch::{
        client::{HubClient, RemoteFile},
        download::{download, remaining},
        import::{self, Checkpoint, Import},
        room,
    },
};

/// The first of the files is the one to load.
pub(super) fn publish_files(
    locked: &Locked,
    client: &HubClient,
    files: Vec<RemoteFile>,
    mut manifest: Manifest,
) -> Result<LocalModel, StoreError> {
    let dir = locked.downloads()?;
    room::check(&dir, remaining(&files, &dir))?;
    let mut downloaded = Vec::new();
    for file in files {
        downloaded.push((download(client, &file, &dir)?, file));
    }
    locked.publish(&manifest.quant.clone(), |dir| {
        for (path, file) in downloaded {
            let name = base_name(&file.name).to_owned();
            let size = path.metadata().at(&path)?.len();
            fs::rename(&path, dir.join(&name)).at(&path)?;
            manifest.files.push(Entry { name, size, sha256: file.sha256 });
        }
        Ok(manifest)
    })
}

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
