//! Hugging Face's hub, or the mirror that `HF_ENDPOINT` names.

use reqwest::header::{CONTENT_LENGTH, ETAG};
use serde::Deserialize;

use super::repository::Repository;
use crate::{
    shared::{
        store::{
            StoreError,
            foreign::{hugging_face_home, path_variable},
        },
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
        let endpoint = Endpoint::new("HF_ENDPOINT", "https://huggingface.co")?;
        let token_file = path_variable("HF_TOKEN_PATH").unwrap_or_else(|| hugging_face_home().join("token"));
        let client = HubClient::new(variable("HF_TOKEN").or_else(|| text_file::read(&token_file).ok()))?;
        let mut url = endpoint.url(&["api/models", repository]);
        url.set_query(Some("blobs=true"));
        Ok(Self { listing: client.json(&url, repository)?, client, endpoint })
    }

    /// `org/repo`, in the hub's letter case. A repository that was renamed gives its new name.
    pub(in crate::worker::fetch) fn name(&self) -> &str {
        &self.listing.id
    }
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
