//! Who is asking, as far as the cache is concerned.

use std::convert::Infallible;

use axum::{extract::FromRequestParts, http::request::Parts};

use crate::protocol::Scope;

/// The scope of a request's API key. The key itself is not checked, and not kept.
pub(super) struct Caller(pub Scope);

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let header =
            ["authorization", "x-api-key", "api-key"].iter().find_map(|name| parts.headers.get(*name));
        let value = header.map_or(&[][..], |header| header.as_bytes());
        let bearer = value.split_at_checked(7).filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "));
        Ok(Self(Scope::default().within(bearer.map_or(value, |(_, key)| key).trim_ascii())))
    }
}
