//! The web origins that a setting allows.

use reqwest::Url;

/// One entry of the setting `origins`.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Origins {
    Any,
    /// As a browser sends it: in lower case, with no default port and no last slash.
    One(String),
    /// All that begin with this, which ends with a scheme's `://`.
    OfScheme(String),
    /// This origin, with any port or none.
    OfHost(String),
}

impl Origins {
    /// Any site of the web is never allowed but by `*` alone.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            Some(Self::Any)
        } else if let Some(scheme) = text.strip_suffix("://*") {
            let origin = normalised(&format!("{scheme}://any"))?;
            let start = origin.strip_suffix("any")?;
            (!["http://", "https://"].contains(&start)).then(|| Self::OfScheme(start.into()))
        } else if let Some(host) = text.strip_suffix(":*") {
            normalised(host).map(Self::OfHost)
        } else {
            normalised(text).map(Self::One)
        }
    }

    /// The origin is in lower case.
    pub(crate) fn include(&self, origin: &str) -> bool {
        match self {
            Self::Any => true,
            Self::One(own) => own == origin,
            Self::OfScheme(start) => origin.starts_with(start),
            Self::OfHost(own) => origin.strip_prefix(own).is_some_and(|rest| {
                rest.is_empty() || rest.strip_prefix(':').is_some_and(|port| port.parse::<u16>().is_ok())
            }),
        }
    }
}

fn normalised(text: &str) -> Option<String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.path(), "" | "/"))?;
    let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
    let host = url.host_str().filter(|host| !host.contains('*'))?;
    Some(format!("{}://{host}{port}", url.scheme()).to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_an_extension_or_a_port_and_never_for_a_site() {
        for (setting, origin, is_allowed) in [
            ("Chrome-Extension://*", "chrome-extension://abcdef", true),
            ("chrome-extension://*", "https://chrome-extension.example.com", false),
            ("http://localhost:*", "http://localhost:5173", true),
            ("http://localhost:*", "http://localhost", true),
            ("http://localhost:*", "http://localhost.example.com", false),
            ("https://Example.com:443/", "https://example.com", true),
        ] {
            assert_eq!(Origins::parse(setting).unwrap().include(origin), is_allowed, "{setting} {origin}");
        }
        for setting in ["https://*", "HTTP://*", "https://*.example.com", "://*", "http://*:*"] {
            assert_eq!(Origins::parse(setting), None, "{setting}");
        }
    }
}
