//! What a route needs, beside the body, to read a request.

use std::convert::Infallible;

use axum::{extract::FromRequestParts, http::request::Parts};

use super::{attachments::Fetcher, warnings::Warnings};
use crate::{
    host::{api::app::App, registry::Caller},
    shared::config::Config,
};

pub(crate) struct RequestContext {
    pub caller: Caller,
    pub fetcher: Fetcher,
    pub warnings: Warnings,
}

impl RequestContext {
    pub(crate) fn new(caller: Caller, config: &Config) -> Self {
        Self { caller, fetcher: Fetcher::new(config), warnings: Warnings::new(config.strict_fields) }
    }

    /// The request's own warnings, and then those of the service.
    pub(crate) fn warnings_and(self, more: Vec<String>) -> Vec<String> {
        [self.warnings.into_sentences(), more].concat()
    }
}

impl FromRequestParts<App> for RequestContext {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Infallible> {
        let caller = parts.extensions.get().expect("the check of the key has named the caller");
        Ok(Self::new(*caller, &app.service.config))
    }
}
