//! The HTTP client of every hub. It sends a hub's token to that hub alone.

use std::{env, ops::Range, sync::RwLock, thread, time::Duration};

use reqwest::{
    StatusCode, Url,
    blocking::{Client, RequestBuilder, Response},
    header::{ACCEPT, CONTENT_LENGTH, LOCATION, RANGE, WWW_AUTHENTICATE},
    redirect::Policy,
};
use serde::{Deserialize, de::DeserializeOwned};

use super::refusals;
use crate::shared::{
    os,
    store::{StoreError, variant::base_name},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT_SECONDS: u64 = 60;

#[derive(Debug)]
pub(super) struct RemoteFile {
    pub name: String,
    pub url: Url,
    pub size: Option<u64>,
    /// Its digest, in lower-case hex, if the hub has one.
    pub sha256: Option<String>,
}

pub(super) struct HubClient {
    token: RwLock<Option<String>>,
    /// Whether the hub is a container registry, which gives out a token of a few minutes to anyone who asks.
    is_registry: bool,
    /// Whether it waits for a hub that is busy.
    pub is_patient: bool,
    /// It never has the token: reqwest drops that for a redirect to another host, but sends it again if
    /// that host redirects to itself.
    anywhere: Client,
    /// Stops where the hub hands over to its CDN, whose ETags are not the files' digests.
    hub_only: Client,
}

impl HubClient {
    /// Proxy variables are read by reqwest.
    pub(super) fn new(token: Option<String>) -> Result<Self, StoreError> {
        let timeout = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
        let client = |redirects| {
            os::blocking_http_client()
                .user_agent(concat!("snapserve/", env!("CARGO_PKG_VERSION")))
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(Duration::from_secs(timeout.unwrap_or(READ_TIMEOUT_SECONDS)))
                .redirect(redirects)
                .build()
                .map_err(|error| StoreError::network("the HTTP client", &error))
        };
        let within_hub = Policy::custom(|attempt| match attempt.previous() {
            [first, rest @ ..] if first.origin() == attempt.url().origin() && rest.len() < 10 => {
                attempt.follow()
            }
            _ => attempt.stop(),
        });
        Ok(Self {
            token: RwLock::new(token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())),
            is_registry: false,
            is_patient: true,
            anywhere: client(Policy::default())?,
            hub_only: client(within_hub)?,
        })
    }

    pub(super) fn for_registry() -> Result<Self, StoreError> {
        Ok(Self { is_registry: true, ..Self::new(None)? })
    }

    /// Reads a document. An error calls it `what`.
    pub(super) fn json<T: DeserializeOwned>(&self, url: &Url, what: &str) -> Result<T, StoreError> {
        self.json_of_type(url, "*/*", what)
    }

    pub(super) fn json_of_type<T: DeserializeOwned>(
        &self,
        url: &Url,
        types: &str,
        what: &str,
    ) -> Result<T, StoreError> {
        let response = self.follow(|client, url| client.get(url).header(ACCEPT, types), url, what)?;
        response.json().map_err(|error| StoreError::network(url, &error))
    }

    /// A file outside any repository.
    pub(super) fn file_at(&self, url: Url) -> Result<RemoteFile, StoreError> {
        let name = base_name(url.path()).to_owned();
        let response = self.follow(Client::head, &url, &name)?;
        let size = response.headers().get(CONTENT_LENGTH).and_then(|size| size.to_str().ok()?.parse().ok());
        Ok(RemoteFile { name, url, size, sha256: None })
    }

    /// The hub's own headers for a file, and not those of its CDN.
    pub(super) fn head(&self, url: &Url, what: &str) -> Result<Response, StoreError> {
        self.ask_hub(&Client::head, url, what)
    }

    /// Asks for these bytes of a file. An end of `u64::MAX` is the file's. The hub may answer with all of it.
    pub(super) fn get(&self, file: &RemoteFile, bytes: &Range<u64>) -> Result<Response, StoreError> {
        let request = |client: &Client, url| match (bytes.start, bytes.end) {
            (0, u64::MAX) => client.get(url),
            (start, u64::MAX) => client.get(url).header(RANGE, format!("bytes={start}-")),
            (start, end) => client.get(url).header(RANGE, format!("bytes={start}-{}", end - 1)),
        };
        self.follow(request, &file.url, &file.name)
    }

    /// Asks the hub, and then without the token wherever that hands over to.
    fn follow(
        &self,
        request: impl Fn(&Client, Url) -> RequestBuilder,
        url: &Url,
        what: &str,
    ) -> Result<Response, StoreError> {
        let response = self.ask_hub(&request, url, what)?;
        let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        match location
            .and_then(|location| response.url().join(&String::from_utf8_lossy(location.as_bytes())).ok())
        {
            Some(next) => accept(self.send(|| request(&self.anywhere, next.clone()), url, what)?, url, what),
            None => Ok(response),
        }
    }

    fn ask_hub(
        &self,
        request: &impl Fn(&Client, Url) -> RequestBuilder,
        url: &Url,
        what: &str,
    ) -> Result<Response, StoreError> {
        let ask = |token: Option<String>| {
            let request = || request(&self.hub_only, url.clone());
            self.send(|| token.iter().fold(request(), RequestBuilder::bearer_auth), url, what)
        };
        let token = self.token.read().expect("no panic under this lock").clone();
        let mut response = ask(token.clone())?;
        if self.is_registry
            && let Some(issuer) = token_issuer(&response)
        {
            let issued =
                accept(self.send(|| self.anywhere.get(issuer.clone()), &issuer, what)?, &issuer, what)?;
            let Issued { token, access_token } =
                issued.json().map_err(|error| StoreError::network(issuer, &error))?;
            let token = token.or(access_token);
            self.token.write().expect("no panic under this lock").clone_from(&token);
            response = ask(token)?;
        } else if token.is_some() && response.status() == StatusCode::UNAUTHORIZED {
            // A token from a browser's login expires, and a public model needs none.
            let without = ask(None)?;
            if without.error_for_status_ref().is_ok() {
                tracing::warn!(
                    "the hub does not take the token, which may have expired; going on without it"
                );
                *self.token.write().expect("no panic under this lock") = None;
                response = without;
            }
        }
        accept(response, url, what)
    }

    /// Sends a request again for as long as its refusal may pass.
    fn send(
        &self,
        request: impl Fn() -> RequestBuilder,
        url: &Url,
        what: &str,
    ) -> Result<Response, StoreError> {
        let mut refusals = 0;
        loop {
            let response = send_once(request(), url)?;
            let status = response.status();
            if !refusals::is_passing(status) {
                return Ok(response);
            }
            let busy = |cause| StoreError::Busy { what: what.into(), status: status.as_u16(), cause };
            if !self.is_patient {
                return Err(busy("it is not waited for".into()));
            }
            let pause = refusals::pause(status, response.headers(), refusals).map_err(busy)?;
            tracing::warn!(
                "the hub answered {status} for {}; trying again in {pause:?}",
                what.escape_debug()
            );
            thread::sleep(pause);
            refusals += 1;
        }
    }
}

#[derive(Deserialize)]
struct Issued {
    token: Option<String>,
    access_token: Option<String>,
}

/// A registry refuses with `Bearer realm="URL",service="…",scope="…"`, which says where a token is to be had.
fn token_issuer(response: &Response) -> Option<Url> {
    let challenge =
        response.headers().get(WWW_AUTHENTICATE).filter(|_| response.status() == StatusCode::UNAUTHORIZED);
    let challenge = challenge?.to_str().ok()?;
    let field =
        |name: &'static str| Some((name, challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0));
    Url::parse_with_params(field("realm")?.1, ["service", "scope"].into_iter().filter_map(field)).ok()
}

fn send_once(request: RequestBuilder, url: &Url) -> Result<Response, StoreError> {
    request.send().map_err(|error| match StoreError::network(url, &error) {
        StoreError::Network { url, cause } if url.starts_with("https:") && os::lacks_certificates() => {
            let remedy = "This system has no CA certificates: install ca-certificates, or set SSL_CERT_FILE";
            StoreError::Network { url, cause: format!("{cause}. {remedy}") }
        }
        other => other,
    })
}

fn accept(response: Response, url: &Url, what: &str) -> Result<Response, StoreError> {
    match response.status() {
        status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) => {
            let advice = refusals::advice(response.headers());
            Err(StoreError::Denied { what: what.into(), status: status.as_u16(), advice })
        }
        _ => response.error_for_status().map_err(|error| StoreError::network(url, &error.without_url())),
    }
}

/// A variable that is blank counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// A hub's address, which the variable may replace with a mirror's.
pub(super) struct Endpoint(Url);

impl Endpoint {
    pub(super) fn new(name: &str, default: &str) -> Result<Self, StoreError> {
        let text = variable(name).unwrap_or_else(|| default.into());
        let url = Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self)
            .ok_or_else(|| StoreError::Network { url: text, cause: format!("{name} is not an http(s) URL") })
    }

    /// A part may have several segments.
    pub(super) fn url(&self, parts: &[&str]) -> Url {
        let mut url = self.0.clone();
        let segments = parts.iter().flat_map(|part| part.split('/'));
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
        url
    }
}

/// A SHA-256 in lower case, if the text is one. It may be in quotes, as an ETag is.
pub(super) fn digest(text: &str) -> Option<String> {
    let text = text.trim_matches('"');
    (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| text.to_lowercase())
}
