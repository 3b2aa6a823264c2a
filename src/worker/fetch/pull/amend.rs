//! Gives a stored import the sampling defaults and end tokens that its importer did not have.
//!
//! Only two small files are read, and only the manifest changes. So the model's saved prefixes,
//! calibrations and tuning stay good.

use std::path::Path;

use crate::{
    shared::store::{
        Defaults, Store, StoreError, error::At, header::Header, local_store::Locked, manifest::Manifest,
    },
    worker::fetch::{
        download::download,
        hubs::{HuggingFace, Repository},
        import::{Checkpoint, GENERATION_CONFIG},
    },
};

pub(crate) fn amend(store: &Store, model: &Path) -> Result<(), StoreError> {
    let Some(manifest) = store.local_store.manifest_of(model).filter(Manifest::lacks_defaults) else {
        return Ok(());
    };
    let locked = store.local_store.lock(&manifest.repository)?;
    // The process that held the lock may have amended or replaced it.
    let Some(manifest) = store.local_store.manifest_of(model).filter(Manifest::lacks_defaults) else {
        return Ok(());
    };
    let embeds = Header::read(model).at(model)?.architecture() == "bert";
    let defaults = if embeds { Defaults::default() } else { find(store, &locked, &manifest)? };
    locked.rewrite(&Manifest { defaults: Some(defaults), ..manifest })
}

fn find(store: &Store, locked: &Locked, manifest: &Manifest) -> Result<Defaults, StoreError> {
    if let Some(folder) = &manifest.folder {
        return Checkpoint::in_folder(folder.as_ref()).defaults().at(folder.as_ref());
    }
    let snapshots =
        store.foreign.snapshots(&|repository| repository.eq_ignore_ascii_case(&manifest.repository));
    let same = snapshots.iter().find(|(_, snapshot)| snapshot.ends_with(&manifest.revision));
    let cached = same.map(|(_, snapshot)| Checkpoint::in_folder(snapshot));
    if let Some(checkpoint) = cached.filter(|checkpoint| checkpoint.has(GENERATION_CONFIG)) {
        return checkpoint.defaults();
    }
    // The publisher may have corrected them since the import, so they come from the newest commit.
    let hub = HuggingFace::list_without_waiting(&manifest.repository)?;
    let mut checkpoint = Checkpoint::remote(hub.files().into_iter().map(|(name, _)| name));
    let fetch = |name: &str| download(hub.client(), &hub.file(name)?, &locked.downloads()?);
    checkpoint.fetch(&checkpoint.defaults_files(), fetch)?;
    let defaults = checkpoint.defaults();
    checkpoint.delete_fetched();
    defaults
}
