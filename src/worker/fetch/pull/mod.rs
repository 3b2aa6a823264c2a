//! Gets a model by the cheapest way: as it is stored, from files on disk, or from a hub.

mod ai_hub;
mod amend;
mod archive;
mod local;
mod publish;
mod repository;

pub(super) use self::local::local;
pub(crate) use self::{amend::amend, local::store_as};
use super::hubs::docker;
use crate::shared::{
    device::{Chipset, Target},
    store::{HubModel, LocalModel, Origin, Store, StoreError, local_store::Locked, manifest::Manifest},
};

pub(super) fn hub_model(store: &Store, wanted: &HubModel, target: &Target) -> Result<LocalModel, StoreError> {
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
    match stored(store, wanted, target)? {
        Some(coarse) if is_coarse_by_default(&coarse) => {
            tracing::info!("{} is too coarse for so small a model, so a finer one is imported", coarse.id);
            pull(store, &locked, wanted, target).or_else(|error| {
                tracing::warn!("{} is used until a finer one can be imported: {error}", coarse.id);
                Ok(coarse)
            })
        }
        Some(model) => Ok(model),
        None => pull(store, &locked, wanted, target),
    }
}

fn pull(
    store: &Store,
    locked: &Locked,
    wanted: &HubModel,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    match wanted.origin() {
        Origin::HuggingFace => repository::from_hugging_face(store, locked, wanted, target),
        Origin::ModelScope(name) => repository::from_modelscope(store, locked, wanted, name, target),
        Origin::AiHub(name) => ai_hub::pull(locked, wanted, name, target),
        Origin::Docker(name) => {
            let tag = wanted.quant.as_deref().expect("a name on Docker Hub is given a tag");
            let artifact = docker::artifact(name, tag)?;
            let manifest = Manifest::new(&wanted.repository, tag, &artifact.revision);
            publish::publish_files(locked, &artifact.client, artifact.files, manifest)
        }
    }
}

fn stored(store: &Store, wanted: &HubModel, target: &Target) -> Result<Option<LocalModel>, StoreError> {
    let Some(model) = store.find(wanted, target) else { return Ok(None) };
    match other_chipset(store, &model, target) {
        Some(chipset) => Err(StoreError::OtherChipset { id: model.id, chipset }),
        None => Ok(Some(model)),
    }
}

/// The chipset that a stored bundle is for, if that is known and has another NPU than the target's.
fn other_chipset(store: &Store, model: &LocalModel, target: &Target) -> Option<String> {
    let chipset = target.chipset.as_ref()?;
    let manifest = store.local_store.manifest_of(&model.path)?;
    let npu = |name: &str| Chipset::named(name).map(|chipset| chipset.npu);
    // Only AI Hub can say which NPU a chipset has that we do not know, and it chose this bundle.
    let own = npu(chipset)?;
    let fits = manifest.chipset.iter().filter_map(|name| npu(name)).all(|its| its == own);
    manifest.chipset.into_iter().next().filter(|_| !fits)
}
