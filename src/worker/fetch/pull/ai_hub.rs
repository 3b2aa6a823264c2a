//! Pulls a bundle from Qualcomm AI Hub's public assets.

use std::{env, fs};

use serde::Deserialize;

use super::archive;
use crate::{
    shared::store::{
        HubModel, LocalModel, StoreError, error::At, local_store::Locked, manifest::Manifest, source::AI_HUB,
    },
    worker::fetch::{
        download::{download, remaining},
        hub::Hub,
        room,
    },
};

const BASE: &str = "https://qaihub-public-assets.s3.us-west-2.amazonaws.com/qai-hub-models";
/// The second is a release that is known to exist, for when the first does not.
const RELEASES: [&str; 2] = ["latest", "v0.60.0"];
/// Both have a `genie_config.json`. The first is made for libGenie.
const RUNTIMES: [&str; 2] = ["RUNTIME_GENIE", "RUNTIME_GENIEX_QAIRT"];

#[derive(Deserialize)]
struct Index {
    platform_url: String,
    models: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    id: String,
    display_name: String,
    manifest_urls: Urls,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Urls {
    release_assets: Option<String>,
}

#[derive(Deserialize)]
struct Platform {
    chipsets: Vec<Chipset>,
}

#[derive(Deserialize)]
struct Chipset {
    name: String,
    #[serde(default)]
    aliases: Vec<String>,
}

#[derive(Deserialize)]
struct Release {
    assets: Vec<Asset>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asset {
    /// `None` for one that runs on any.
    chipset: Option<String>,
    runtime: String,
    precision: String,
    download_url: String,
}

impl Asset {
    fn quant(&self) -> String {
        self.precision
            .trim_start_matches("PRECISION_")
            .replace(|c: char| !c.is_ascii_alphanumeric(), "_")
            .to_uppercase()
    }
}

pub(super) fn pull(
    locked: &Locked,
    wanted: &HubModel,
    name: &str,
    chipset: Option<&str>,
) -> Result<LocalModel, StoreError> {
    let refuse = |cause: String| StoreError::AiHub { name: name.into(), cause };
    let chipset = chipset
        .ok_or_else(|| refuse("no Snapdragon chipset was detected; name one with --chipset".into()))?;
    let hub = Hub::anonymous()?;
    let index = index(&hub)?;
    let listed = index
        .models
        .iter()
        .find(|model| [&model.id, &model.display_name].iter().any(|known| known.eq_ignore_ascii_case(name)));
    let listed = listed.ok_or_else(|| refuse("it lists no such model".into()))?;
    let assets = listed.manifest_urls.release_assets.as_deref().filter(|url| !url.is_empty());
    let assets = assets
        .ok_or_else(|| refuse("its licence allows no download; export it, and pull the folder".into()))?;

    let chipsets = hub.json::<Platform>(&index.platform_url)?.chipsets;
    let mut known = chipsets.into_iter().map(|known| [vec![known.name], known.aliases].concat());
    let names = known.find(|names| names.iter().any(|name| name.eq_ignore_ascii_case(chipset)));
    let names = names.unwrap_or_else(|| vec![chipset.into()]);
    let mut assets = hub.json::<Release>(assets)?.assets;
    assets.retain(|asset| RUNTIMES.contains(&asset.runtime.as_str()) && !asset.quant().is_empty());
    assets.sort_by_key(|asset| (asset.runtime != RUNTIMES[0], asset.quant()));
    let asset = choose(&assets, &names[0], wanted.quant.as_deref()).map_err(refuse)?;

    let file = hub.file_at(&asset.download_url)?;
    let dir = locked.downloads()?;
    // Unpacked, it is at least as large again.
    room::check(&dir, remaining(std::slice::from_ref(&file), &dir).saturating_add(file.size.unwrap_or(0)))?;
    let zip = download(&hub, &file, &dir)?;
    let repository = if listed.display_name.eq_ignore_ascii_case(name) {
        format!("{AI_HUB}/{}", listed.display_name)
    } else {
        wanted.repository.clone()
    };
    let chipset = if asset.chipset.is_some() { names } else { Vec::new() };
    let manifest = Manifest { chipset, ..Manifest::new(&repository, &asset.quant(), &asset.download_url) };
    let published = archive::publish(locked, &zip, manifest);
    // AI Hub gives no digest, so a zip that fails its own checksums must not be kept for next time.
    // After any other failure, such as a full disk, it spares the next attempt the download.
    if published.is_ok() || archive::is_damaged(&zip) {
        fs::remove_file(&zip).at(&zip)?;
    }
    published
}

fn index(hub: &Hub) -> Result<Index, StoreError> {
    let base = env::var("SNAPSERVE_AIHUB_URL").unwrap_or_else(|_| BASE.into());
    let read =
        |release| hub.json(&format!("{}/releases/{release}/manifest.json", base.trim_end_matches('/')));
    match read(RELEASES[0]) {
        Err(StoreError::Denied { .. }) => read(RELEASES[1]),
        index => index,
    }
}

fn choose<'a>(assets: &'a [Asset], chipset: &str, quant: Option<&str>) -> Result<&'a Asset, String> {
    let fits = |asset: &&Asset| {
        asset.chipset.as_ref().is_none_or(|its| its.eq_ignore_ascii_case(chipset))
            && quant.is_none_or(|quant| asset.quant() == quant)
    };
    assets.iter().find(fits).ok_or_else(|| {
        let offered = |asset: &Asset| {
            format!("{} for {}", asset.quant(), asset.chipset.as_deref().unwrap_or("any chipset"))
        };
        let offered = std::collections::BTreeSet::from_iter(assets.iter().map(offered));
        let offered =
            if offered.is_empty() { "none for Genie".into() } else { Vec::from_iter(offered).join(", ") };
        format!("it has no {} for {chipset}; it has {offered}", quant.unwrap_or("bundle"))
    })
}
