//! Wraps the routes in the middleware. The last layer that is added sees a request first.

use std::sync::Arc;

use axum::{
    Router,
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
    api::{self, App},
    aside,
    service::Service,
};

pub(super) fn router(service: Arc<Service>, is_loopback: bool) -> Router {
    let body_limit = Arc::new(BodyLimit::new(&service.config));
    let routes = api::routes()
        .layer(middleware::from_fn(answer_aside))
        .layer(middleware::from_fn_with_state(body_limit, body_limit::receive));
    Access::new(&service.config, is_loopback)
        .guard(routes)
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
