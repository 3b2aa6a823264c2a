//! Decides, from a request's head alone, whether it is let in and with what rights.

mod keys;
mod sites;

use std::sync::Arc;

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::Method,
    middleware::{self, Next},
    response::Response,
};

use self::{keys::Keys, sites::Sites};
use crate::{
    host::api::{App, error::ApiError, page},
    shared::config::Config,
};

pub(crate) struct Access {
    keys: Keys,
    sites: Sites,
    public_metrics: bool,
}

impl Access {
    pub(crate) fn new(config: &Config, is_loopback: bool) -> Self {
        Self {
            keys: Keys::new(&config.api_keys, &config.admin_keys),
            sites: Sites::new(config, is_loopback),
            public_metrics: config.public_metrics,
        }
    }

    /// A browser's preflight carries no key, so it is answered between the two checks.
    pub(super) fn guard(self, router: Router<App>) -> Router<App> {
        let cors = self.sites.cors();
        let access = Arc::new(self);
        let router = router.layer(middleware::from_fn_with_state(access.clone(), check_key));
        let router = if let Some(cors) = cors { router.layer(cors) } else { router };
        router.layer(middleware::from_fn_with_state(access, check_site))
    }

    /// Probes, and files that are the same on every server.
    fn is_public(&self, route: &str) -> bool {
        ["/health", "/ready", "/v1/", "/openapi.json"].contains(&route)
            || route.starts_with("/docs")
            || page::has(route)
            || route == "/metrics" && self.public_metrics
    }
}

async fn check_site(
    State(access): State<Arc<Access>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    access.sites.check(request.headers()).map_err(ApiError::closing)?;
    Ok(next.run(request).await)
}

async fn check_key(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    if !(access.is_public(route) && request.method().is_safe()) {
        let caller = access.keys.identify(request.headers()).map_err(ApiError::closing)?;
        if route == "/bench" && request.method() == Method::POST && !caller.is_admin {
            return Err(ApiError::needs_admin("a benchmark").closing());
        }
        request.extensions_mut().insert(caller);
    }
    Ok(next.run(request).await)
}
