//! Gets a model by the cheapest way: as it is stored, from files on disk, or from a hub.

mod ai_hub;
mod archive;
mod hugging_face;
mod local;

pub(super) use self::local::local;
use super::{
    HubModel, LocalModel, Store, StoreError,
    error::At,
    import::{Checkpoint, Import},
    manifest::{Entry, Manifest},
    shelf::Locked,
    variant,
};
use crate::protocol::Target;

pub(super) fn repository(
    store: &Store,
    wanted: &HubModel,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    if let Some(model) = stored(store, wanted, target)? {
        return Ok(model);
    }
    let locked = store.shelf.lock(&wanted.repository)?;
    // The process that held the lock may have pulled it.
    if let Some(model) = stored(store, wanted, target)? {
        return Ok(model);
    }
    match wanted.ai_hub_name() {
        Some(name) => ai_hub::pull(&locked, wanted, name, target.chipset.as_deref()),
        None => hugging_face::pull(store, &locked, wanted, &target.modules),
    }
}

fn stored(store: &Store, wanted: &HubModel, target: &Target) -> Result<Option<LocalModel>, StoreError> {
    match (store.find(wanted, &target.modules), &wanted.file) {
        (Some(model), Some(file)) if !model.path.ends_with(variant::base_name(file)) => {
            Err(StoreError::OtherFile { id: model.id, wanted: file.clone() })
        }
        (Some(model), _) => match other_chipset(store, wanted, &model, target) {
            Some(chipset) => Err(StoreError::OtherChipset { id: model.id, chipset }),
            None => Ok(Some(model)),
        },
        (None, _) => Ok(None),
    }
}

/// The chipset that a stored bundle is for, if that is known and is not the target's.
fn other_chipset(store: &Store, wanted: &HubModel, model: &LocalModel, target: &Target) -> Option<String> {
    let chipset = target.chipset.as_ref()?;
    let (manifest, _) = store
        .shelf
        .read(&wanted.repository)
        .into_iter()
        .find(|(_, stored)| stored.model.path == model.path)?;
    let fits = manifest.chipset.iter().any(|name| name.eq_ignore_ascii_case(chipset));
    manifest.chipset.into_iter().next().filter(|_| !fits)
}

fn publish_import(
    locked: &Locked,
    import: &Import,
    checkpoint: &Checkpoint,
    mut manifest: Manifest,
) -> Result<LocalModel, StoreError> {
    tracing::info!("importing {} at {}", manifest.repository, manifest.quant);
    locked.publish(import.quant(), |dir| {
        for name in import.write(checkpoint, &manifest.repository, dir)? {
            let path = dir.join(&name);
            manifest.files.push(Entry { name, size: path.metadata().at(&path)?.len(), sha256: None });
        }
        Ok(manifest)
    })
}
