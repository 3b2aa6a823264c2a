//! Keeps other sites' web pages from driving the server through their visitor's browser.
//!
//! Such a page gives itself away by its `Origin`. Or it points its own name at loopback, so as to be
//! of the same origin, and then by its `Host`.

use std::{net::IpAddr, time::Duration};

use axum::http::{
    HeaderMap, HeaderName, StatusCode,
    header::{HOST, ORIGIN, RETRY_AFTER},
    uri::Authority,
};
use tower_http::cors::CorsLayer;

use crate::{
    host::{api::error::ApiError, http::observer},
    shared::config::{Config, Origins},
};

#[derive(Default)]
pub(super) struct Sites {
    origins: Vec<Origins>,
    /// `None` is any.
    hosts: Option<Vec<String>>,
}

impl Sites {
    pub(super) fn new(config: &Config, is_loopback: bool) -> Self {
        let origins = config.origins.iter().filter_map(|text| Origins::parse(text));
        let mut hosts = config.allowed_hosts.clone();
        let is_checked = (is_loopback || !hosts.is_empty()) && !hosts.iter().any(|host| host == "*");
        hosts.extend(config.host.rsplit_once(':').map(|(own, _)| own.into()));
        Self { origins: origins.collect(), hosts: is_checked.then_some(hosts) }
    }

    /// It may mirror any origin, because only those that are allowed get as far.
    pub(super) fn cors(&self) -> Option<CorsLayer> {
        let cors = CorsLayer::very_permissive()
            .allow_credentials(false)
            .allow_private_network(true)
            .expose_headers([HeaderName::from_static(observer::HEADER), RETRY_AFTER])
            .max_age(Duration::from_secs(86_400));
        (!self.origins.is_empty()).then_some(cors)
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        let refuse = |code, message| Err(ApiError::new(StatusCode::FORBIDDEN, Some(code), message));
        if let Some(host) = text(headers, HOST.as_str()).filter(|host| !self.answers_to(host)) {
            return refuse(
                "host_not_allowed",
                format!("`{host}` is not a name of this server; --allowed-hosts adds one"),
            );
        }
        let Some(origin) = other_origin(headers) else { return Ok(()) };
        if self.origins.iter().any(|allowed| allowed.include(&origin)) {
            return Ok(());
        }
        refuse(
            "origin_not_allowed",
            format!("pages of `{origin}` may not call this server; --origins allows one"),
        )
    }

    /// Nobody can register an address, or a name under `localhost` or `internal`, as Docker's are.
    fn answers_to(&self, authority: &str) -> bool {
        let Some(hosts) = &self.hosts else { return true };
        authority.parse::<Authority>().is_ok_and(|authority| {
            let host = authority.host().trim_end_matches('.');
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || matches!(host.rsplit('.').next(), Some("localhost" | "internal"))
                || hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
        })
    }
}

/// The origin of the page that a request comes from, unless that is the server's own.
pub(super) fn other_origin(headers: &HeaderMap) -> Option<String> {
    let origin = text(headers, ORIGIN.as_str())?;
    // A proxy may have rewritten `Host`, but no page can set the other header.
    let is_own =
        origin.split_once("://").is_some_and(|(_, own)| Some(own) == text(headers, HOST.as_str()).as_deref())
            || text(headers, "sec-fetch-site").is_some_and(|site| site == "same-origin");
    (!is_own).then_some(origin)
}

fn text(headers: &HeaderMap, name: &str) -> Option<String> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_loopback_only_names_that_no_site_can_have_are_answered() {
        let sites = Sites::new(&Config::default(), true);
        for host in
            ["localhost:1", "localhost.", "127.0.0.1", "[::1]:80", "a.localhost", "host.docker.internal:1"]
        {
            assert!(sites.answers_to(host), "{host}");
        }
        for host in
            ["example.com", "localhost.example.com", "127.0.0.1.example.com", "notlocalhost", "", "a b"]
        {
            assert!(!sites.answers_to(host), "{host}");
        }
    }

    #[test]
    fn beyond_loopback_any_name_is_answered_unless_some_are_listed() {
        let listed = Config { allowed_hosts: vec!["LLM.example.com".into()], ..Config::default() };
        let answers = |config| {
            ["llm.example.com:443", "example.com"].map(|host| Sites::new(config, false).answers_to(host))
        };
        assert_eq!((answers(&Config::default()), answers(&listed)), ([true, true], [true, false]));
    }
}
