//! Pulls a model from Qualcomm AI Hub: a bundle for the NPU, or else the GGUF file that it points to.

use std::{collections::BTreeSet, fs};

use super::{archive, repository::Remote};
use crate::{
    shared::{
        device::{Runtime, Target, remedy},
        store::{
            HubModel, LocalModel, StoreError, error::At, local_store::Locked, manifest::Manifest,
            source::AI_HUB,
        },
    },
    worker::fetch::{
        download::{download, remaining},
        hubs::{
            HuggingFace,
            ai_hub::{Asset, Catalogue, parse_url},
        },
        room,
    },
};

pub(super) fn pull(
    locked: &Locked,
    wanted: &HubModel,
    name: &str,
    target: &Target,
) -> Result<LocalModel, StoreError> {
    let refuse = |cause: String| StoreError::AiHub { name: name.into(), cause };
    let catalogue = Catalogue::open(target)?;
    let listed = catalogue.model(name)?;
    let assets = catalogue.assets(listed)?;
    let asset = choose(&catalogue, &assets, wanted.quant.as_deref(), target).map_err(refuse)?;
    let repository = if listed.display_name.eq_ignore_ascii_case(name) {
        format!("{AI_HUB}/{}", listed.display_name)
    } else {
        wanted.repository.clone()
    };
    match asset.runtime() {
        Runtime::Qairt => pull_bundle(&catalogue, asset, locked, &repository),
        Runtime::LlamaCpp => {
            let file = HubModel::parse(&asset.download_url)?;
            let hub = HuggingFace::list(&file.repository)?;
            Remote { hub: &hub, name: &repository, locked }.pull_file(&file, &asset.quant(), target)
        }
    }
}

fn pull_bundle(
    catalogue: &Catalogue,
    asset: &Asset,
    locked: &Locked,
    repository: &str,
) -> Result<LocalModel, StoreError> {
    let file = catalogue.client.file_at(parse_url(&asset.download_url)?)?;
    let dir = locked.downloads()?;
    // Unpacked, it is at least as large again.
    room::check(&dir, remaining(std::slice::from_ref(&file), &dir).saturating_add(file.size.unwrap_or(0)))?;
    let zip = download(&catalogue.client, &file, &dir)?;
    let chipset = asset.chipset.as_deref().map(|chipset| catalogue.names(chipset)).unwrap_or_default();
    let manifest = Manifest { chipset, ..Manifest::new(repository, &asset.quant(), &asset.download_url) };
    let published = archive::publish(locked, &zip, manifest);
    // AI Hub gives no digest, so a zip that fails its own checksums must not be kept for next time.
    // After any other failure, such as a full disk, it spares the next attempt the download.
    if published.is_ok() || archive::is_damaged(&zip) {
        fs::remove_file(&zip).at(&zip)?;
    }
    published
}

/// The best of the assets, which are in that order. A GGUF file stands in for a bundle where the NPU has none,
/// but not where an upgrade of QAIRT would let the bundle run.
fn choose<'a>(
    catalogue: &Catalogue,
    assets: &'a [Asset],
    quant: Option<&str>,
    target: &Target,
) -> Result<&'a Asset, String> {
    let is_wanted =
        |asset: &&Asset| catalogue.fits(asset) && quant.is_none_or(|quant| asset.quant() == quant);
    let (bundles, ggufs): (Vec<&Asset>, _) =
        assets.iter().filter(is_wanted).partition(|asset| asset.runtime() == Runtime::Qairt);
    let gguf = ggufs.first().copied();
    let cause = match (bundles.first(), catalogue.check_npu()) {
        (None, _) => lack(assets, quant, target),
        (Some(_), Err(cause)) => cause,
        (Some(best), Ok(())) => {
            let runnable = bundles.iter().copied().find(|bundle| catalogue.check_version(bundle).is_ok());
            return runnable.ok_or_else(|| {
                let cause = catalogue.check_version(best).err().unwrap_or_default();
                let or_gguf = gguf
                    .map(|gguf| format!(", or its GGUF file with `:{}`", gguf.quant()))
                    .unwrap_or_default();
                format!(
                    "its bundle {cause}. {}. Or take an earlier bundle with --aihub-release{or_gguf}",
                    remedy::for_genie()
                )
            });
        }
    };
    if gguf.is_some() && quant.is_none() && target.chipset.is_some() {
        tracing::warn!("the model's GGUF file is pulled in place of a bundle, because {cause}");
    }
    gguf.ok_or(cause)
}

/// Says why no asset is as wanted, and which there are.
fn lack(assets: &[Asset], quant: Option<&str>, target: &Target) -> String {
    let describe = |asset: &Asset| {
        format!("{} for {}", asset.quant(), asset.chipset.as_deref().unwrap_or("any chipset"))
    };
    let offered = Vec::from_iter(BTreeSet::from_iter(assets.iter().map(describe))).join(", ");
    let wanted = quant.unwrap_or("bundle");
    match &target.chipset {
        _ if assets.is_empty() => {
            "it has no bundle or GGUF file to download. If that is for its licence, export it, and pull the folder".into()
        }
        Some(chipset) => format!("it has no {wanted} for {chipset}; it has {offered}"),
        None => format!("no Snapdragon chipset was detected; name one with --chipset. It has {offered}"),
    }
}
