//! Reads a hub's refusal as Hugging Face's own client does: why it came, or when to ask again.

use std::time::Duration;

use reqwest::{
    StatusCode,
    header::{HeaderMap, RETRY_AFTER},
};

/// The pauses before each further attempt, where the hub names none.
const PAUSES: [u64; 5] = [1, 2, 4, 8, 8];
/// Hugging Face counts requests in windows of five minutes.
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const LONGEST_MESSAGE: usize = 300;

/// Whether the same request may be answered later.
pub(super) fn is_passing(status: StatusCode) -> bool {
    matches!(status.as_u16(), 408 | 429 | 500 | 502 | 503 | 504)
}

/// How long to wait after a passing refusal that so many came before, or else why to give up.
pub(super) fn pause(status: StatusCode, headers: &HeaderMap, earlier: usize) -> Result<Duration, String> {
    let usual = PAUSES.get(earlier).ok_or_else(|| format!("it did so {} times in a row", earlier + 1))?;
    // As in `RateLimit: "api";r=0;t=55`, which any answer may have.
    let limit = text(headers, "ratelimit").filter(|_| status == StatusCode::TOO_MANY_REQUESTS);
    let reset =
        limit.and_then(|limit| limit.split([';', ',']).find_map(|part| part.trim().strip_prefix("t=")));
    let asked = reset.or(text(headers, RETRY_AFTER.as_str())).and_then(|seconds| seconds.trim().parse().ok());
    let pause = Duration::from_secs(asked.unwrap_or(*usual));
    if pause > LONGEST_PAUSE {
        return Err(format!("it asks for a wait of {}", humantime::format_duration(pause)));
    }
    Ok(pause)
}

/// What a user can do about a 401, a 403 or a 404.
pub(super) fn advice(headers: &HeaderMap) -> String {
    let advice = match text(headers, "x-error-code") {
        Some("GatedRepo") => {
            "The model is gated: accept its licence on its page, and put a token in HF_TOKEN"
        }
        Some("RepoNotFound") => "There is no such repository, or it is private and needs a token in HF_TOKEN",
        Some("EntryNotFound" | "RevisionNotFound") => "The repository has no such file on its main branch",
        _ => {
            "Check the name; a private or gated model needs its licence accepted and a token in HF_TOKEN, or \
             for ModelScope in MODELSCOPE_API_TOKEN"
        }
    };
    match text(headers, "x-error-message") {
        Some(message) => format!("It says: \"{message:.LONGEST_MESSAGE$}\". {advice}"),
        None => advice.into(),
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_as_long_as_the_hub_asks_or_else_doubles() {
        let seconds = |status, header: &[(&'static str, &str)], earlier| {
            let headers = header.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            pause(StatusCode::from_u16(status).unwrap(), &headers.collect(), earlier)
                .ok()
                .map(|time| time.as_secs())
        };
        let limit = [("ratelimit", r#""api";r=0;t=55"#)];
        assert_eq!([seconds(429, &limit, 0), seconds(503, &limit, 0)], [Some(55), Some(1)]);
        assert_eq!(seconds(503, &[("retry-after", "30")], 0), Some(30));
        assert_eq!(seconds(429, &[("retry-after", "86400")], 0), None);
        assert_eq!([2, 4, 5].map(|earlier| seconds(500, &[], earlier)), [Some(4), Some(8), None]);
    }
}
