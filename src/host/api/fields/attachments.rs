//! Gets the bytes of a request's images and sounds: from the request itself, or from a host that the
//! configuration names. Never from a path.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use reqwest::{Url, redirect};
use tokio::time::{Instant, timeout_at};

use crate::{
    host::api::{
        error::ApiError,
        limits::{ATTACHMENTS, BODY_BYTES},
    },
    shared::{
        config::Config,
        job::{Attachment, Medium},
        os,
    },
};

/// For all of a request's downloads together, as is the limit on bytes.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MAX_REDIRECTS: usize = 5;
/// The longest side of an image with a `detail` of `low`, as at OpenAI.
const LOW_DETAIL: u32 = 512;

/// Reads the attachments of one request.
pub(crate) struct Fetcher {
    hosts: Arc<[String]>,
    /// What the request asks all of its images to be scaled down to.
    pub longest_side: Option<u32>,
    deadline: Instant,
    downloaded: usize,
    count: usize,
}

impl Fetcher {
    pub(crate) fn new(config: &Config) -> Self {
        let hosts = config.media_hosts.as_slice().into();
        Self { hosts, longest_side: None, deadline: Instant::now() + TIME_LIMIT, downloaded: 0, count: 0 }
    }

    pub(crate) async fn image(
        &mut self,
        param: String,
        url: &str,
        detail: Option<&str>,
    ) -> Result<Attachment, ApiError> {
        let by_detail = match detail {
            None | Some("" | "auto" | "high" | "original") => None,
            Some("low") => Some(LOW_DETAIL),
            Some(other) => {
                return Err(ApiError::invalid(
                    &param,
                    format_args!("has a `detail` of `{other}`, not auto, low, high or original"),
                ));
            }
        };
        let medium = Medium::Image { longest_side: by_detail.into_iter().chain(self.longest_side).min() };
        let bytes = self.read(url).await;
        self.attach(param, medium, bytes)
    }

    /// Anthropic and Ollama take an image as bare base64.
    pub(crate) fn encoded_image(&mut self, param: String, data: &str) -> Result<Attachment, ApiError> {
        self.attach(param, Medium::Image { longest_side: self.longest_side }, from_base64(data.as_bytes()))
    }

    /// OpenAI takes bare base64 here, and GenieX a URL.
    pub(crate) async fn audio(&mut self, param: String, data: &str) -> Result<Attachment, ApiError> {
        let bytes = if data.contains(':') { self.read(data).await } else { from_base64(data.as_bytes()) };
        self.attach(param, Medium::Audio, bytes)
    }

    fn attach(
        &mut self,
        param: String,
        medium: Medium,
        bytes: Result<Bytes>,
    ) -> Result<Attachment, ApiError> {
        self.count += 1;
        match bytes {
            Ok(_) if self.count > ATTACHMENTS => Err(ApiError::invalid(
                &param,
                format_args!("is over the limit of {ATTACHMENTS} images and sounds"),
            )),
            Ok(bytes) => Ok(Attachment { param, medium, bytes }),
            Err(cause) => Err(ApiError::invalid(&param, format_args!("{cause:#}"))),
        }
    }

    /// An error reads on from the name of the field.
    async fn read(&mut self, url: &str) -> Result<Bytes> {
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "data" => {
                let (kind, data) =
                    rest.split_once(',').context("is a data URL with no comma before its data")?;
                let data = Vec::from_iter(percent_decode_str(data));
                if kind.to_ascii_lowercase().ends_with(";base64") {
                    from_base64(&data)
                } else {
                    Ok(data.into())
                }
            }
            "http" | "https" => {
                let url = Url::parse(url).context("is not a valid URL")?;
                ensure!(
                    allows(&self.hosts, &url),
                    "is on `{}`, which `--media-hosts` does not name; send the file as a `data:` URL",
                    url.host_str().unwrap_or_default()
                );
                let download = timeout_at(self.deadline, self.download(url)).await;
                download
                    .with_context(|| format!("was not fetched within {TIME_LIMIT:?}"))?
                    .context("cannot be fetched")
            }
            _ => bail!("must be a `data:` URL, or a web address; a local file is never read"),
        }
    }

    async fn download(&mut self, url: Url) -> Result<Bytes> {
        let hosts = self.hosts.clone();
        let policy = redirect::Policy::custom(move |attempt| match attempt.previous().len() {
            _ if !allows(&hosts, attempt.url()) => {
                attempt.error("it redirects to a host that `--media-hosts` does not name")
            }
            ..=MAX_REDIRECTS => attempt.follow(),
            _ => attempt.error("it redirects too often"),
        });
        let agent = concat!("snapserve/", env!("CARGO_PKG_VERSION"));
        let client = os::http_client().redirect(policy).user_agent(agent).build()?;
        let mut response = client.get(url).send().await?.error_for_status()?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            self.downloaded += chunk.len();
            ensure!(self.downloaded <= BODY_BYTES, "a request may fetch {BODY_BYTES} bytes in all");
            bytes.extend(chunk);
        }
        Ok(bytes.into())
    }
}

fn allows(hosts: &[String], url: &Url) -> bool {
    url.host_str()
        .is_some_and(|host| hosts.iter().any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(host)))
}

/// As tools write it: wrapped or not, padded or not, in either alphabet.
pub(crate) fn from_base64(text: &[u8]) -> Result<Bytes> {
    let standard = text.iter().filter(|byte| !byte.is_ascii_whitespace()).map(|&byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        byte => byte,
    });
    let lenient = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
    let bytes = GeneralPurpose::new(&alphabet::STANDARD, lenient).decode(Vec::from_iter(standard));
    Ok(bytes.context("is not valid base64")?.into())
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn read(url: &str) -> Option<Bytes> {
        Fetcher::new(&Config::default()).read(url).now_or_never().expect("nothing is fetched").ok()
    }

    proptest! {
        #[test]
        fn a_data_url_gives_its_bytes_however_it_is_written(bytes: Vec<u8>, kind in "(?i-u)data:(image/png)?;base64", width in 1..80_usize) {
            for text in [BASE64_STANDARD.encode(&bytes), BASE64_URL_SAFE_NO_PAD.encode(&bytes)] {
                let lines = Vec::from_iter(text.as_bytes().chunks(width).map(String::from_utf8_lossy));
                let read = read(&format!("{kind},{}", lines.join("\r\n")));
                prop_assert_eq!(read.as_deref(), Some(&bytes[..]));
            }
        }

        #[test]
        fn with_no_hosts_nothing_else_is_read(url in "(file:|http:|HTTPS:|ftp:|/|\\.\\./)/{0,3}(localhost|127.0.0.1)?\\PC{0,20}") {
            prop_assert_eq!(read(&url), None);
        }
    }
}
