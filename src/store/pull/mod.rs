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

pub(super) fn repository(
    store: &Store,
    wanted: &HubModel,
    chipset: Option<&str>,
) -> Result<LocalModel, StoreError> {
    if let Some(model) = stored(store, wanted)? {
        return Ok(model);
    }
    let locked = store.shelf.lock(&wanted.repository)?;
    // The process that held the lock may have pulled it.
    if let Some(model) = stored(store, wanted)? {
        return Ok(model);
    }
    match wanted.ai_hub_name() {
        Some(name) => ai_hub::pull(&locked, wanted, name, chipset),
        None => hugging_face::pull(store, &locked, wanted),
    }
}

fn stored(store: &Store, wanted: &HubModel) -> Result<Option<LocalModel>, StoreError> {
    match (store.find(wanted), &wanted.file) {
        (Some(model), Some(file)) if !model.path.ends_with(variant::base_name(file)) => {
            Err(StoreError::OtherFile { id: model.id, wanted: file.clone() })
        }
        (found, _) => Ok(found),
    }
}

fn publish_import(
    locked: &Locked,
    import: &Import,
    checkpoint: &Checkpoint,
    mut manifest: Manifest,
) -> Result<LocalModel, StoreError> {
    tracing::info!("importing {} at {}", manifest.repository, manifest.quant);
    locked.publish(import.quant(), |dir| {
        let name = format!("{}-{}.gguf", variant::base_name(&manifest.repository), manifest.quant);
        let path = dir.join(&name);
        import.write(checkpoint, &manifest.repository, &path)?;
        manifest.files.push(Entry { name, size: path.metadata().at(&path)?.len(), sha256: None });
        Ok(manifest)
    })
}
