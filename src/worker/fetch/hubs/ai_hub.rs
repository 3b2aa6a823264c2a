//! Qualcomm AI Hub's public catalogue: its models, and which of their assets suit a chipset.

use std::collections::BTreeSet;

use reqwest::Url;
use serde::{Deserialize, de::DeserializeOwned};

use crate::{
    shared::{
        device::{Chipset, Npu, Qairt, QairtVersion, Runtime, Target, remedy},
        store::StoreError,
    },
    worker::fetch::client::{Endpoint, HubClient},
};

const BASE: &str = "https://qaihub-public-assets.s3.us-west-2.amazonaws.com/qai-hub-models";
/// A release that is known to exist, for when there is no `latest`.
const KNOWN_RELEASE: &str = "v0.65.0";
/// The runtimes whose assets can be served, the best first. The first two are bundles.
const RUNTIMES: [&str; 3] = ["RUNTIME_GENIE", "RUNTIME_GENIEX_QAIRT", GGUF];
const GGUF: &str = "RUNTIME_GENIEX_LLAMACPP";

#[derive(Deserialize)]
struct Index {
    platform_url: String,
    models: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::worker::fetch) struct Listed {
    pub id: String,
    pub display_name: String,
    domain: String,
    /// Releases before 0.56 leave it empty.
    supported_runtimes: Vec<String>,
    manifest_urls: Urls,
}

impl Listed {
    pub(in crate::worker::fetch) fn is_multimodal(&self) -> bool {
        self.domain == "MODEL_DOMAIN_MULTIMODAL"
    }

    /// Whether it may have an asset that can be served. This spares a request for each of the others.
    pub(in crate::worker::fetch) fn may_generate_text(&self) -> bool {
        match &self.supported_runtimes[..] {
            [] => self.domain == "MODEL_DOMAIN_GENERATIVE_AI" || self.is_multimodal(),
            runtimes => runtimes.iter().any(|runtime| RUNTIMES.contains(&runtime.as_str())),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Urls {
    release_assets: Option<String>,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    chipsets: Vec<ListedChipset>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct ListedChipset {
    pub name: String,
    pub aliases: Vec<String>,
    soc_model: Option<u32>,
    htp_version: Option<u32>,
}

#[derive(Deserialize)]
struct Release {
    #[serde(default)]
    assets: Vec<Asset>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::worker::fetch) struct Asset {
    /// `None` for one that runs on any.
    pub chipset: Option<String>,
    runtime: String,
    precision: String,
    pub download_url: String,
    tool_versions: ToolVersions,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolVersions {
    qairt: String,
}

impl Asset {
    pub(in crate::worker::fetch) fn quant(&self) -> String {
        let name = self.precision.trim_start_matches("PRECISION_");
        name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase()
    }

    pub(in crate::worker::fetch) fn runtime(&self) -> Runtime {
        if self.runtime == GGUF { Runtime::LlamaCpp } else { Runtime::Qairt }
    }
}

/// One release, as one machine sees it.
pub(in crate::worker::fetch) struct Catalogue {
    pub client: HubClient,
    pub models: Vec<Listed>,
    pub chipsets: Vec<ListedChipset>,
    chipset: Option<String>,
    qairt: Qairt,
}

impl Catalogue {
    pub(in crate::worker::fetch) fn open(target: &Target) -> Result<Self, StoreError> {
        let client = HubClient::new(None)?;
        let endpoint = Endpoint::new("SNAPSERVE_AIHUB_URL", BASE)?;
        let read = |release: &str| {
            let what = format!("release {release} of AI Hub's models");
            client.json::<Index>(&endpoint.url(&["releases", release, "manifest.json"]), &what)
        };
        let index = match &target.aihub_release {
            Some(release) => read(release).map_err(|error| match error {
                StoreError::Denied { .. } => {
                    StoreError::AiHub { name: release.clone(), cause: "it has no such release".into() }
                }
                other => other,
            })?,
            None => match read("latest") {
                Err(StoreError::Denied { .. }) => read(KNOWN_RELEASE)?,
                index => index?,
            },
        };
        let Platform { chipsets } = read_url(&client, &index.platform_url)?;
        Ok(Self {
            client,
            models: index.models,
            chipsets,
            chipset: target.chipset.clone(),
            qairt: Qairt::installed(),
        })
    }

    /// The model with this id or display name, in any letter case.
    pub(in crate::worker::fetch) fn model(&self, name: &str) -> Result<&Listed, StoreError> {
        let is_named = |model: &&Listed| {
            [&model.id, &model.display_name].iter().any(|known| known.eq_ignore_ascii_case(name))
        };
        self.models.iter().find(is_named).ok_or_else(|| StoreError::AiHub {
            name: name.into(),
            cause: "it lists no such model; `snapserve list --available` shows those that it has".into(),
        })
    }

    /// The model's assets that can be served on some machine, the best first. There are none for a model
    /// whose licence allows no download.
    pub(in crate::worker::fetch) fn assets(&self, model: &Listed) -> Result<Vec<Asset>, StoreError> {
        let Some(url) = model.manifest_urls.release_assets.as_deref().filter(|url| !url.is_empty()) else {
            return Ok(Vec::new());
        };
        let Release { mut assets } = read_url(&self.client, url)?;
        let place = |asset: &Asset| RUNTIMES.iter().position(|runtime| *runtime == asset.runtime);
        assets.retain(|asset| place(asset).is_some() && !asset.quant().is_empty());
        assets.sort_by_cached_key(|asset| (place(asset), !self.is_for_this_chipset(asset), asset.quant()));
        Ok(assets)
    }

    /// Whether the asset is for any machine, for this chipset, or for another with the same NPU.
    pub(in crate::worker::fetch) fn fits(&self, asset: &Asset) -> bool {
        let Some(its) = &asset.chipset else { return true };
        self.is_for_this_chipset(asset) || self.own_npu().is_some_and(|npu| self.npu(its) == Some(npu))
    }

    /// Why the installed QAIRT cannot reach this machine's NPU, if it cannot.
    pub(in crate::worker::fetch) fn check_npu(&self) -> Result<(), String> {
        let checked = self.own_npu().map_or(Ok(()), |npu| self.qairt.check_npu(npu.hexagon));
        checked.map_err(|cause| format!("{cause}. {}", remedy::for_hexagon_version()))
    }

    /// Why the installed QAIRT is too old for the asset, if it is.
    pub(in crate::worker::fetch) fn check_version(&self, asset: &Asset) -> Result<(), String> {
        let is_bundle = asset.runtime() == Runtime::Qairt;
        self.qairt.check_bundle(QairtVersion::parse(&asset.tool_versions.qairt).filter(|_| is_bundle))
    }

    /// The chipset's own name and its aliases, in this release.
    pub(in crate::worker::fetch) fn names(&self, chipset: &str) -> Vec<String> {
        let Some(listed) = self.listed(chipset) else { return vec![chipset.into()] };
        let aliases = BTreeSet::from_iter(listed.aliases.iter().filter(|alias| **alias != listed.name));
        [&listed.name].into_iter().chain(aliases).cloned().collect()
    }

    fn is_for_this_chipset(&self, asset: &Asset) -> bool {
        let Some((its, own)) = asset.chipset.as_ref().zip(self.chipset.as_ref()) else { return false };
        let is_known_as_it = Chipset::named(own).is_some_and(|own| Chipset::named(its) == Some(own));
        is_known_as_it || self.names(own)[0].eq_ignore_ascii_case(its)
    }

    fn own_npu(&self) -> Option<Npu> {
        self.npu(self.chipset.as_ref()?)
    }

    /// The release knows later chipsets than we do, and we know names that it has dropped.
    fn npu(&self, chipset: &str) -> Option<Npu> {
        let listed = || {
            let listed = self.listed(chipset)?;
            Some(Npu {
                soc_model: listed.soc_model.filter(|&model| model > 0)?,
                hexagon: listed.htp_version?,
            })
        };
        listed().or_else(|| Some(Chipset::named(chipset)?.npu))
    }

    fn listed(&self, chipset: &str) -> Option<&ListedChipset> {
        let has_name = |listed: &&ListedChipset| {
            [&listed.name].into_iter().chain(&listed.aliases).any(|name| name.eq_ignore_ascii_case(chipset))
        };
        self.chipsets.iter().find(has_name)
    }
}

pub(in crate::worker::fetch) fn parse_url(url: &str) -> Result<Url, StoreError> {
    Url::parse(url).map_err(|error| StoreError::network(url, &error))
}

fn read_url<T: DeserializeOwned>(client: &HubClient, url: &str) -> Result<T, StoreError> {
    client.json(&parse_url(url)?, url)
}
