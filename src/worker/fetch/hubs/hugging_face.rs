//! Hugging Face's hub, or the mirror that `HF_ENDPOINT` names.

use reqwest::header::{CONTENT_LENGTH, ETAG};
use serde::Deserialize;

use super::repository::Repository;
use crate::{
    shared::{
        store::{StoreError, folder::path_variable, foreign::hugging_face_home},
        text_file,
    },
    worker::fetch::client::{Endpoint, HubClient, RemoteFile, digest, variable},
};

#[derive(Deserialize)]
struct Listing {
    id: String,
    sha: String,
    siblings: Vec<Sibling>,
}

#[derive(Deserialize)]
struct Sibling {
    rfilename: String,
    size: Option<u64>,
    lfs: Option<Lfs>,
}

#[derive(Deserialize)]
struct Lfs {
    sha256: String,
}

/// A repository's main branch at one commit.
pub(in crate::worker::fetch) struct HuggingFace {
    client: HubClient,
    endpoint: Endpoint,
    listing: Listing,
}

impl HuggingFace {
    pub(in crate::worker::fetch) fn list(repository: &str) -> Result<Self, StoreError> {
        Self::open(repository, true)
    }

    /// For what can be done without, so that a busy hub keeps no model from being served.
    pub(in crate::worker::fetch) fn list_without_waiting(repository: &str) -> Result<Self, StoreError> {
        Self::open(repository, false)
    }

    fn open(repository: &str, is_patient: bool) -> Result<Self, StoreError> {
        if let Some(variable) =
            ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| is_on(name))
        {
            return Err(StoreError::Offline { model: repository.into(), variable });
        }
        let endpoint = Endpoint::new("HF_ENDPOINT", "https://huggingface.co")?;
        let mut client = HubClient::new(token())?;
        client.is_patient = is_patient;
        let mut url = endpoint.url(&["api/models", repository]);
        url.set_query(Some("blobs=true"));
        Ok(Self { listing: client.json(&url, repository)?, client, endpoint })
    }

    /// `org/repo`, in the hub's letter case. A repository that was renamed gives its new name.
    pub(in crate::worker::fetch) fn name(&self) -> &str {
        &self.listing.id
    }
}

fn token() -> Option<String> {
    let file = path_variable("HF_TOKEN_PATH").unwrap_or_else(|| hugging_face_home().join("token"));
    let given = ["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "GENIEX_HFTOKEN"].into_iter().find_map(variable);
    given.or_else(|| text_file::read(&file).ok()).filter(|_| !is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}

fn is_on(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.trim().to_uppercase()))
}

impl Repository for HuggingFace {
    fn client(&self) -> &HubClient {
        &self.client
    }

    fn revision(&self) -> &str {
        &self.listing.sha
    }

    fn files(&self) -> Vec<(String, u64)> {
        self.listing.siblings.iter().map(|file| (file.rfilename.clone(), file.size.unwrap_or(0))).collect()
    }

    /// It is at the listing's commit, so that all of a model's files belong together.
    fn file(&self, name: &str) -> Result<RemoteFile, StoreError> {
        let url = self.endpoint.url(&[self.name(), "resolve", self.revision(), name]);
        let listed = self.listing.siblings.iter().find(|file| file.rfilename == name);
        let mut size = listed.and_then(|file| file.size);
        let mut sha256 = listed.and_then(|file| digest(&file.lfs.as_ref()?.sha256));
        if sha256.is_none() {
            let response = self.client.head(&url, name)?;
            let header = |name: &str| response.headers().get(name)?.to_str().ok();
            let direct = |name: &str| header(name).filter(|_| response.status().is_success());
            size = size.or_else(|| header("x-linked-size").or(direct(CONTENT_LENGTH.as_str()))?.parse().ok());
            sha256 = header("x-linked-etag").or(direct(ETAG.as_str())).and_then(digest);
        }
        Ok(RemoteFile { name: name.into(), url, size, sha256 })
    }
}
