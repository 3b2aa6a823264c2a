//! Decides, from a request's head alone, whether it is let in and with what rights.

mod keys;
mod sites;

use std::sync::Arc;

use axum::{
    Router,
    extract::{MatchedPath, Request, State},
    http::{HeaderMap, Method},
    middleware::{self, Next},
    response::Response,
};

use self::{keys::Keys, sites::Sites};
use crate::{
    host::api::{App, Manager, error::ApiError, page},
    shared::config::Config,
};

pub(crate) struct Access {
    keys: Keys,
    sites: Sites,
    public_metrics: bool,
    /// With no admin key, an admin is anyone who can reach the server.
    has_admin_keys: bool,
    is_loopback: bool,
}

impl Access {
    pub(crate) fn new(config: &Config, is_loopback: bool) -> Self {
        Self {
            keys: Keys::new(&config.api_keys, &config.admin_keys),
            sites: Sites::new(config, is_loopback),
            public_metrics: config.public_metrics,
            has_admin_keys: !config.admin_keys.is_empty(),
            is_loopback,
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

    /// Whether a request comes from a program on this machine, or from the server's own page there.
    fn is_local(&self, headers: &HeaderMap) -> bool {
        let is_proxied =
            ["forwarded", "x-forwarded-for", "x-real-ip"].iter().any(|name| headers.contains_key(*name));
        self.is_loopback && !is_proxied && sites::other_origin(headers).is_none()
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
        if caller.is_admin && (access.has_admin_keys || access.is_local(request.headers())) {
            request.extensions_mut().insert(Manager);
        }
        request.extensions_mut().insert(caller);
    }
    Ok(next.run(request).await)
}
