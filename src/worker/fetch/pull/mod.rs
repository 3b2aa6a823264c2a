//! Gets a model by the cheapest way: as it is stored, from files on disk, or from a hub.

mod ai_hub;
mod amend;
mod archive;
mod hugging_face;
mod local;
mod publish;

pub(crate) use self::amend::amend;
pub(super) use self::local::local;
use crate::shared::{
    device::Target,
    store::{HubModel, LocalModel, Store, StoreError, variant},
};

pub(super) fn repository(
    store: &Store,
    wanted: &HubModel,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    let is_coarse_by_default = |model: &LocalModel| {
        let manifest =
            store.local_store.manifest_of(&model.path).filter(|manifest| manifest.folder.is_none());
        wanted.quant.is_none() && manifest.is_some_and(|manifest| manifest.is_coarse_by_default())
    };
    if let Some(model) = stored(store, wanted, target)?.filter(|model| !is_coarse_by_default(model)) {
        return Ok(model);
    }
    let locked = store.local_store.lock(&wanted.repository)?;
    // The process that held the lock may have pulled it.
    match (stored(store, wanted, target)?, wanted.ai_hub_name()) {
        (Some(coarse), _) if is_coarse_by_default(&coarse) => {
            tracing::info!("{} is too coarse for so small a model, so a finer one is imported", coarse.id);
            hugging_face::pull(store, &locked, wanted, target).or_else(|error| {
                tracing::warn!("{} is used until a finer one can be imported: {error}", coarse.id);
                Ok(coarse)
            })
        }
        (Some(model), _) => Ok(model),
        (None, Some(name)) => ai_hub::pull(&locked, wanted, name, target.chipset.as_deref()),
        (None, None) => hugging_face::pull(store, &locked, wanted, target),
    }
}

fn stored(store: &Store, wanted: &HubModel, target: &Target) -> Result<Option<LocalModel>, StoreError> {
    match (store.find(wanted, target), &wanted.file) {
        (Some(model), Some(file)) if !model.path.ends_with(variant::base_name(file)) => {
            Err(StoreError::OtherFile { id: model.id, wanted: file.clone() })
        }
        (Some(model), _) => match other_chipset(store, &model, target) {
            Some(chipset) => Err(StoreError::OtherChipset { id: model.id, chipset }),
            None => Ok(Some(model)),
        },
        (None, _) => Ok(None),
    }
}

/// The chipset that a stored bundle is for, if that is known and is not the target's.
fn other_chipset(store: &Store, model: &LocalModel, target: &Target) -> Option<String> {
    let chipset = target.chipset.as_ref()?;
    let manifest = store.local_store.manifest_of(&model.path)?;
    let fits = manifest.chipset.iter().any(|name| name.eq_ignore_ascii_case(chipset));
    manifest.chipset.into_iter().next().filter(|_| !fits)
}
