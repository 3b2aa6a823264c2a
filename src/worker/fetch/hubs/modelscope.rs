//! ModelScope's hub, or the mirror that `MODELSCOPE_ENDPOINT` names.

use serde::Deserialize;

use super::repository::Repository;
use crate::{
    shared::store::StoreError,
    worker::fetch::client::{Endpoint, HubClient, RemoteFile, digest, variable},
};

const BRANCH: &str = "master";

/// A failure may come with the status 200, and then only this tells of it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    message: Option<String>,
    data: Option<Listing>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listing {
    files: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    path: String,
    r#type: String,
    size: Option<u64>,
    sha256: Option<String>,
}

/// A repository's main branch. The listing has every file's digest, so that they belong together.
pub(in crate::worker::fetch) struct ModelScope {
    client: HubClient,
    endpoint: Endpoint,
    name: String,
    files: Vec<Listed>,
}

impl ModelScope {
    pub(in crate::worker::fetch) fn list(name: &str) -> Result<Self, StoreError> {
        let endpoint = Endpoint::new("MODELSCOPE_ENDPOINT", "https://modelscope.cn")?;
        let client = HubClient::new(variable("MODELSCOPE_API_TOKEN"))?;
        let mut url = endpoint.url(&["api/v1/models", name, "repo/files"]);
        url.query_pairs_mut().extend_pairs([("Revision", BRANCH), ("Recursive", "True")]);
        let Answer { message, data } = client.json(&url, name)?;
        let cause = message.unwrap_or_default().escape_debug().to_string();
        let mut files =
            data.and_then(|data| data.files).ok_or(StoreError::Network { url: url.into(), cause })?;
        files.retain(|file| file.r#type != "tree");
        Ok(Self { client, endpoint, name: name.into(), files })
    }
}

impl Repository for ModelScope {
    fn client(&self) -> &HubClient {
        &self.client
    }

    fn revision(&self) -> &str {
        BRANCH
    }

    fn files(&self) -> Vec<(String, u64)> {
        self.files.iter().map(|file| (file.path.clone(), file.size.unwrap_or(0))).collect()
    }

    fn file(&self, name: &str) -> Result<RemoteFile, StoreError> {
        let listed = self.files.iter().find(|file| file.path == name);
        let mut url = self.endpoint.url(&["api/v1/models", &self.name, "repo"]);
        url.query_pairs_mut().extend_pairs([("Revision", BRANCH), ("FilePath", name)]);
        let sha256 = listed.and_then(|file| digest(file.sha256.as_ref()?));
        Ok(RemoteFile { name: name.into(), url, size: listed.and_then(|file| file.size), sha256 })
    }
}
