//! A client for Hugging Face's hub, or the mirror that `HF_ENDPOINT` names, and for plain URLs.

use std::{env, time::Duration};

use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder, Response},
    header::{CONTENT_LENGTH, ETAG, LOCATION, RANGE},
    redirect::Policy,
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::shared::{
    os,
    store::{
        StoreError,
        foreign::{hugging_face_home, path_variable},
        variant::base_name,
    },
    text_file,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT_SECONDS: u64 = 60;

/// A repository's main branch at one commit.
#[derive(Debug, Deserialize)]
pub(super) struct Listing {
    /// `org/repo`, in the hub's letter case.
    pub id: String,
    #[serde(rename = "sha")]
    pub revision: String,
    siblings: Vec<Sibling>,
}

#[derive(Debug, Deserialize)]
struct Sibling {
    rfilename: String,
    size: Option<u64>,
    lfs: Option<Lfs>,
}

#[derive(Debug, Deserialize)]
struct Lfs {
    sha256: String,
}

impl Listing {
    /// Names and sizes. Some mirrors give no sizes, and those count as 0.
    pub(super) fn files(&self) -> Vec<(String, u64)> {
        self.siblings.iter().map(|file| (file.rfilename.clone(), file.size.unwrap_or(0))).collect()
    }
}

#[derive(Debug)]
pub(super) struct RemoteFile {
    pub name: String,
    pub url: Url,
    pub size: Option<u64>,
    /// Its digest, in lower-case hex. The hub has none for small files kept in git.
    pub sha256: Option<String>,
}

pub(super) struct Hub {
    endpoint: Url,
    token: Option<String>,
    /// It never has the token: reqwest drops that for a redirect to another host, but sends it again if
    /// that host redirects to itself.
    anywhere: Client,
    /// Stops where the hub hands over to its CDN, whose ETags are not the files' digests.
    hub_only: Client,
}

impl Hub {
    /// Proxy variables are read by reqwest.
    pub(super) fn from_environment() -> Result<Self, StoreError> {
        let variable = |name| env::var(name).ok().filter(|value| !value.trim().is_empty());
        let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
        let url = Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| StoreError::Network {
            url: endpoint,
            cause: "HF_ENDPOINT is not an http(s) URL".into(),
        })?;
        let token_file = path_variable("HF_TOKEN_PATH").unwrap_or_else(|| hugging_face_home().join("token"));
        let token = variable("HF_TOKEN").or_else(|| text_file::read(&token_file).ok());
        let timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());

        let client = |redirects| {
            os::blocking_http_client()
                .user_agent(concat!("snapserve/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(Duration::from_secs(timeout.unwrap_or(READ_TIMEOUT_SECONDS)))
                .redirect(redirects)
                .build()
                .map_err(|error| StoreError::network(&url, &error))
        };
        let within_hub = Policy::custom(|attempt| match attempt.previous() {
            [first, rest @ ..] if first.origin() == attempt.url().origin() && rest.len() < 10 => {
                attempt.follow()
            }
            _ => attempt.stop(),
        });
        Ok(Self {
            anywhere: client(Policy::default())?,
            hub_only: client(within_hub)?,
            token: token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
            endpoint: url,
        })
    }

    /// A client that has no token, for other hubs.
    pub(super) fn anonymous() -> Result<Self, StoreError> {
        Ok(Self { token: None, ..Self::from_environment()? })
    }

    pub(super) fn list(&self, repository: &str) -> Result<Listing, StoreError> {
        let mut url = self.url(&["api/models", repository]);
        url.set_query(Some("blobs=true"));
        self.read(url, repository)
    }

    pub(super) fn json<T: DeserializeOwned>(&self, url: &str) -> Result<T, StoreError> {
        self.read(parse(url)?, url)
    }

    /// A file outside any repository.
    pub(super) fn file_at(&self, url: &str) -> Result<RemoteFile, StoreError> {
        let url = parse(url)?;
        let name = base_name(url.path()).to_owned();
        let response = self.follow(Client::head, &url, &name)?;
        let size = response.headers().get(CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
        Ok(RemoteFile { name, url, size, sha256: None })
    }

    /// A file at the listing's commit, so that all of a model's files belong together.
    pub(super) fn file(&self, listing: &Listing, name: &str) -> Result<RemoteFile, StoreError> {
        let url = self.url(&[&listing.id, "resolve", &listing.revision, name]);
        let listed = listing.siblings.iter().find(|file| file.rfilename == name);
        let mut size = listed.and_then(|file| file.size);
        let mut sha256 = listed.and_then(|file| digest(&file.lfs.as_ref()?.sha256));
        if sha256.is_none() {
            let response = self.ask_hub(self.hub_only.head(url.clone()), &url, name)?;
            let header = |name: &str| response.headers().get(name)?.to_str().ok();
            let direct = |name: &str| header(name).filter(|_| response.status().is_success());
            size = size.or_else(|| header("x-linked-size").or(direct(CONTENT_LENGTH.as_str()))?.parse().ok());
            sha256 = header("x-linked-etag").or(direct(ETAG.as_str())).and_then(digest);
        }
        Ok(RemoteFile { name: name.into(), url, size, sha256 })
    }

    /// Asks for a file from `offset` on. The hub may answer with all of it.
    pub(super) fn get(&self, file: &RemoteFile, offset: u64) -> Result<Response, StoreError> {
        let request = |client: &Client, url| {
            if offset > 0 {
                client.get(url).header(RANGE, format!("bytes={offset}-"))
            } else {
                client.get(url)
            }
        };
        self.follow(request, &file.url, &file.name)
    }

    fn read<T: DeserializeOwned>(&self, url: Url, what: &str) -> Result<T, StoreError> {
        self.follow(Client::get, &url, what)?.json().map_err(|error| StoreError::network(url, &error))
    }

    /// Asks the hub, and then without the token wherever that hands over to.
    fn follow(
        &self,
        request: impl Fn(&Client, Url) -> RequestBuilder,
        url: &Url,
        what: &str,
    ) -> Result<Response, StoreError> {
        let response = self.ask_hub(request(&self.hub_only, url.clone()), url, what)?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        match location
            .and_then(|location| response.url().join(&String::from_utf8_lossy(location.as_bytes())).ok())
        {
            Some(next) => send(request(&self.anywhere, next), url, what),
            None => Ok(response),
        }
    }

    fn ask_hub(&self, request: RequestBuilder, url: &Url, what: &str) -> Result<Response, StoreError> {
        send(if let Some(token) = &self.token { request.bearer_auth(token) } else { request }, url, what)
    }

    fn url(&self, parts: &[&str]) -> Url {
        let mut url = self.endpoint.clone();
        let segments = parts.iter().flat_map(|part| part.split('/'));
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
        url
    }
}

fn send(request: RequestBuilder, url: &Url, what: &str) -> Result<Response, StoreError> {
    let response = request.send().map_err(|error| StoreError::network(url, &error))?;
    match response.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            Err(StoreError::Denied { what: what.into(), status: status.as_u16() })
        }
        _ => response.error_for_status().map_err(|error| StoreError::network(url, &error.without_url())),
    }
}

fn parse(url: &str) -> Result<Url, StoreError> {
    Url::parse(url).map_err(|error| StoreError::network(url, &error))
}

fn digest(text: &str) -> Option<String> {
    let text = text.trim_matches('"');
    (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_lowercase())
}
