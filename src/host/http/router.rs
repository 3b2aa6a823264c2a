//! Wraps the routes in the middleware. The last layer that is added sees a request first.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::Request,
    middleware::{self, Next},
    response::Response,
};
use tower_http::catch_panic::CatchPanicLayer;

use super::{
    access::Access,
    body_limit::{self, BodyLimit},
    observer,
};
use crate::host::{
    api::{self, App, Manager},
    aside,
    registry::Caller,
    service::Service,
};

/// The routes of a server with a port. One that `is_private` belongs to the program that started it.
pub(super) fn router(service: Arc<Service>, is_loopback: bool, is_private: bool) -> Router {
    let routes = if is_private { api::routes().merge(api::private_routes()) } else { api::routes() };
    let access = Access::new(&service.config, is_loopback);
    wrap(routes, service, |routes| access.guard(routes))
}

/// The routes as the program that holds the service calls them.
pub(super) fn in_process(service: Arc<Service>) -> Router {
    let routes = api::routes().merge(api::private_routes());
    wrap(routes, service, |routes| routes.layer(Extension(Caller::default())).layer(Extension(Manager)))
}

/// `admit` adds the layers that decide who the caller is.
fn wrap(
    routes: Router<App>,
    service: Arc<Service>,
    admit: impl FnOnce(Router<App>) -> Router<App>,
) -> Router {
    let body_limit = Arc::new(BodyLimit::new(&service.config));
    let routes = routes
        .layer(middleware::from_fn(answer_aside))
        .layer(middleware::from_fn_with_state(body_limit, body_limit::receive));
    admit(routes)
        .layer(CatchPanicLayer::custom(api::error::panicked))
        .layer(middleware::from_fn(api::error::in_dialect))
        .layer(middleware::from_fn_with_state(service.metrics.clone(), observer::observe))
        .with_state(App::new(service))
}

/// A route may parse, decode and write many megabytes. `/health` is to show that the server's own thread is free.
async fn answer_aside(request: Request, next: Next) -> Response {
    if request.uri().path() == "/health" {
        next.run(request).await
    } else {
        aside::run(next.run(request)).await
    }
}
