//! Lists what AI Hub has for a machine.

use std::thread;

use serde::Serialize;

use super::hubs::ai_hub::{Catalogue, Listed};
use crate::shared::{
    device::{Runtime, Target},
    store::{
        StoreError,
        source::{AI_HUB, is_name_char},
    },
};

/// Each model's assets are a document of their own, and so many are asked for at once.
const REQUESTS_AT_ONCE: usize = 8;

/// A model at one quantisation.
#[derive(Serialize)]
pub(crate) struct Offer {
    /// What `pull` takes.
    pub id: String,
    pub runtime: &'static str,
    /// Why the installed QAIRT cannot run it, if it cannot.
    pub obstacle: Option<String>,
}

/// They are in the order of their models' names, and a model's best is first.
pub(crate) fn available(target: &Target) -> Result<Vec<Offer>, StoreError> {
    let catalogue = Catalogue::open(target)?;
    let mut models = Vec::from_iter(catalogue.models.iter().filter(|model| model.may_generate_text()));
    models.sort_by_key(|model| model.display_name.to_lowercase());
    let mut all = Vec::new();
    for group in models.chunks(REQUESTS_AT_ONCE) {
        thread::scope(|scope| {
            let requests =
                Vec::from_iter(group.iter().map(|model| scope.spawn(|| offers(&catalogue, model))));
            all.extend(requests.into_iter().map(|request| request.join().expect("a request does not panic")));
        });
    }
    Ok(all.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
}

fn offers(catalogue: &Catalogue, model: &Listed) -> Result<Vec<Offer>, StoreError> {
    let is_typable = model.display_name.chars().all(is_name_char);
    let name = if is_typable { &model.display_name } else { &model.id };
    let mut offers: Vec<Offer> = Vec::new();
    for asset in catalogue.assets(model)?.iter().filter(|asset| catalogue.fits(asset)) {
        let id = format!("{AI_HUB}/{name}:{}", asset.quant());
        if offers.iter().all(|offer| offer.id != id) {
            let npu = if asset.runtime() == Runtime::Qairt { catalogue.check_npu() } else { Ok(()) };
            let obstacle = npu.and(catalogue.check_version(asset)).err();
            offers.push(Offer { id, runtime: asset.runtime().name(), obstacle });
        }
    }
    Ok(offers)
}
