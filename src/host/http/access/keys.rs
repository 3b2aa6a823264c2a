//! API keys: who is asking, and what they may do.

use axum::http::{HeaderMap, StatusCode};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use crate::host::{api::error::ApiError, registry::Caller};

/// As digests, so that a comparison takes the same time whatever a key's length.
pub(super) struct Keys {
    users: Vec<[u8; 32]>,
    admins: Vec<[u8; 32]>,
}

impl Keys {
    pub(super) fn new(users: &[String], admins: &[String]) -> Self {
        let digests = |keys: &[String]| keys.iter().map(|key| Sha256::digest(key).into()).collect();
        Self { users: digests(users), admins: digests(admins) }
    }

    pub(super) fn identify(&self, headers: &HeaderMap) -> Result<Caller, ApiError> {
        let key = key_in(headers);
        let digest = Sha256::digest(key);
        let is_among = |keys: &[[u8; 32]]| {
            bool::from(keys.iter().fold(Choice::from(0), |found, key| found | key[..].ct_eq(&digest[..])))
        };
        let is_user = is_among(&self.users);
        let is_admin = is_among(&self.admins);
        if !(is_user || is_admin || self.users.is_empty()) {
            let message = if key.is_empty() {
                "this server needs an API key; send it as `Authorization: Bearer KEY`"
            } else {
                "the API key is not one of this server's"
            };
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, Some("invalid_api_key"), message));
        }
        let is_open = self.users.is_empty() && self.admins.is_empty();
        Ok(Caller::new(key, is_admin || is_open))
    }
}

/// As OpenAI's, Anthropic's and Azure's clients send it.
fn key_in(headers: &HeaderMap) -> &[u8] {
    let header = ["authorization", "x-api-key", "api-key"].iter().find_map(|name| headers.get(*name));
    let value = header.map_or(&[][..], |header| header.as_bytes());
    let bearer = value.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
    bearer.map_or(value, |(_, key)| key).trim_ascii()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn only_a_whole_key_gets_in_and_only_an_admins_has_the_right(
            scheme in "|[Bb]earer |BEARER  ",
            key in "user|admin|[a-z]{0,2}(use|user|admin|USER)[a-z,]{0,2}|[!-~]{0,8}",
        ) {
            let headers = HeaderMap::from_iter([("authorization".parse()?, format!("{scheme}{key}").parse()?)]);
            let right = Keys::new(&["user".into()], &["admin".into()]).identify(&headers);
            let expected = ["user", "admin"].contains(&key.as_str()).then_some(key == "admin");
            prop_assert_eq!(right.ok().map(|caller| caller.is_admin), expected);
        }
    }
}
