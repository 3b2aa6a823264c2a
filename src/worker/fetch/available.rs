//! Lists what the hubs have, without downloading a model.

use std::thread;

use serde::Serialize;

use super::{
    hubs::{
        HuggingFace, ModelScope, Repository,
        ai_hub::{Asset, Catalogue, Listed, ListedChipset},
        docker,
    },
    import::Checkpoint,
};
use crate::{
    shared::{
        device::{Runtime, Target},
        store::{
            HubModel, Kind, Origin, StoreError, precision, projector,
            role::Role,
            source::{AI_HUB, is_name_char},
            variant,
        },
    },
    worker::llama::FileType,
};

/// Each model's assets are a document of their own, and so many are asked for at once.
const REQUESTS_AT_ONCE: usize = 8;
/// As the chipset, it lists AI Hub's assets for every one.
const ANY_CHIPSET: &str = "all";

/// A model at one quantisation.
#[derive(Serialize)]
pub(crate) struct Offer {
    /// What `pull` takes.
    pub id: String,
    pub runtime: &'static str,
    /// `vlm` if the hub shows that it takes images, and otherwise `llm`.
    pub kind: &'static str,
    /// The bytes to download, if the hub gives them.
    pub size: Option<u64>,
    /// The chipsets for which AI Hub has it. One that runs on any has none.
    pub chipsets: Vec<String>,
    /// Why the installed QAIRT cannot run it, if it cannot.
    pub obstacle: Option<String>,
}

impl Offer {
    fn new(id: String, runtime: Runtime, has_encoder: bool, size: Option<u64>) -> Self {
        let (runtime, kind) = (runtime.name(), Kind::name(None, has_encoder));
        Self { id, runtime, kind, size: size.filter(|&size| size > 0), chipsets: Vec::new(), obstacle: None }
    }
}

/// AI Hub's models in the order of their names. A model's best offer is first.
pub(crate) fn available(target: &Target) -> Result<Vec<Offer>, StoreError> {
    let catalogue = Catalogue::open(target)?;
    let mut models = Vec::from_iter(catalogue.models.iter().filter(|model| model.may_generate_text()));
    models.sort_by_key(|model| model.display_name.to_lowercase());
    let mut all = Vec::new();
    for group in models.chunks(REQUESTS_AT_ONCE) {
        thread::scope(|scope| {
            let requests = Vec::from_iter(
                group.iter().map(|model| scope.spawn(|| on_ai_hub(&catalogue, model, target))),
            );
            all.extend(requests.into_iter().map(|request| request.join().expect("a request does not panic")));
        });
    }
    Ok(all.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

/// The quantisations at which one model can be pulled, the best first.
pub(crate) fn quantisations(model: &HubModel, target: &Target) -> Result<Vec<Offer>, StoreError> {
    match model.origin() {
        Origin::HuggingFace => in_repository(&HuggingFace::list(&model.repository)?, model, target),
        Origin::ModelScope(name) => in_repository(&ModelScope::list(name)?, model, target),
        Origin::AiHub(name) => {
            let catalogue = Catalogue::open(target)?;
            on_ai_hub(&catalogue, catalogue.model(name)?, target)
        }
        Origin::Docker(name) => {
            let tag = model.quant.as_deref().expect("a name on Docker Hub is given a tag");
            let files = docker::artifact(name, tag)?.files;
            let has_encoder = files.iter().any(|file| variant::role_of(&file.name) == Role::Projector);
            let size = files.iter().map(|file| file.size).sum();
            Ok(vec![Offer::new(model.to_string(), Runtime::LlamaCpp, has_encoder, size)])
        }
    }
}

/// The chipsets that AI Hub knows.
pub(crate) fn chipsets(target: &Target) -> Result<Vec<ListedChipset>, StoreError> {
    Ok(Catalogue::open(target)?.chipsets)
}

fn on_ai_hub(catalogue: &Catalogue, model: &Listed, target: &Target) -> Result<Vec<Offer>, StoreError> {
    let is_typable = model.display_name.chars().all(is_name_char);
    let name = if is_typable { &model.display_name } else { &model.id };
    let wants_all = target.chipset.as_ref().is_some_and(|chipset| chipset.eq_ignore_ascii_case(ANY_CHIPSET));
    let assets = catalogue.assets(model)?;
    let mut offers: Vec<Offer> = Vec::new();
    for asset in assets.iter().filter(|asset| wants_all || catalogue.fits(asset)) {
        let id = format!("{AI_HUB}/{name}:{}", asset.quant());
        if offers.iter().all(|offer| offer.id != id) {
            let npu = if asset.runtime() == Runtime::Qairt { catalogue.check_npu() } else { Ok(()) };
            offers.push(Offer {
                chipsets: chipsets_of(&assets, &asset.quant()),
                obstacle: npu.and(catalogue.check_version(asset)).err(),
                ..Offer::new(id, asset.runtime(), model.is_multimodal(), None)
            });
        }
    }
    Ok(offers)
}

fn chipsets_of(assets: &[Asset], quant: &str) -> Vec<String> {
    let alike = assets.iter().filter(|asset| asset.quant() == quant);
    let mut chipsets = Vec::from_iter(alike.filter_map(|asset| asset.chipset.clone()));
    chipsets.sort();
    chipsets.dedup();
    chipsets
}

/// A repository's GGUF files, or else the quantisations at which its safetensors can be imported.
fn in_repository(hub: &dyn Repository, model: &HubModel, target: &Target) -> Result<Vec<Offer>, StoreError> {
    let files = hub.files();
    let names = Vec::from_iter(files.iter().map(|(name, _)| name.clone()));
    let offer = |quant: &str, has_encoder, size| {
        Offer::new(format!("{}:{quant}", model.repository), Runtime::LlamaCpp, has_encoder, Some(size))
    };
    let mut variants = variant::listed(&files);
    variants.retain(|variant| variant.role != Role::Head);
    variants.sort_by_key(|variant| variant::rank(&variant.quant, variant.size, target));
    if !variants.is_empty() {
        let has_encoder = |first: &str| projector::choose(&names, first, true).is_some();
        return Ok(variants
            .iter()
            .map(|own| offer(&own.quant, has_encoder(&own.files[0]), own.size))
            .collect());
    }
    if !Checkpoint::remote(names.iter().cloned()).has_model() {
        return Err(StoreError::NoModel(model.repository.clone()));
    }
    let has = |name: &str| names.iter().any(|own| own == name);
    let size: u64 =
        files.iter().filter(|(name, _)| name.ends_with(".safetensors")).map(|(_, size)| size).sum();
    // Checkpoints mostly have two bytes for a weight, and only sentence-transformers writes `modules.json`.
    let usual = if has("modules.json") { precision::FOR_EMBEDDINGS } else { precision::for_text(size / 2) };
    let mut quants = FileType::names();
    quants.sort_by_key(|&quant| quant != usual);
    Ok(quants.map(|quant| offer(quant, has("preprocessor_config.json"), size)).into())
}
