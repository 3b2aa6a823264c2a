//! Gives every request an id, a line in the log and a count in the metrics. None has a client's text
//! but the id, which is taken only if it is plain.

use std::{sync::Arc, time::Instant};

use axum::{
    extract::{MatchedPath, Request, State},
    http::{HeaderValue, Method},
    middleware::Next,
    response::Response,
};
use tracing::Instrument;

use crate::host::{
    api::{error::Reason, new_id},
    telemetry::Metrics,
};

pub(super) const HEADER: &str = "x-request-id";

pub(super) async fn observe(State(metrics): State<Arc<Metrics>>, request: Request, next: Next) -> Response {
    let is_plain = |id: &&str| {
        (1..=128).contains(&id.len()) && id.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
    };
    let given = request.headers().get(HEADER).and_then(|id| id.to_str().ok()).filter(is_plain);
    let id = given.map_or_else(|| new_id("req_"), String::from);
    let route = request.extensions().get::<MatchedPath>().map_or("other", MatchedPath::as_str).to_owned();
    // At this level, so that a warning has its id under any filter.
    let span = tracing::error_span!("request", request_id = id);
    let is_work = request.method() == Method::POST;
    let began = Instant::now();

    let mut response = next.run(request).instrument(span.clone()).await;

    let status = response.status();
    let reason = response.extensions().get().map(|&Reason(reason)| reason);
    metrics.responses.with_label_values(&[route.as_str(), status.as_str()]).inc();
    if let Some(reason) = reason.filter(|_| status.is_client_error()) {
        metrics.refusals.with_label_values(&[reason]).inc();
    }
    let status = status.as_u16();
    let ms = began.elapsed().as_millis() as u64;
    // Probes and dashboards would drown the rest.
    if is_work {
        tracing::info!(parent: &span, route, status, reason, ms, "responded");
    } else {
        tracing::debug!(parent: &span, route, status, reason, ms, "responded");
    }
    response.headers_mut().insert(HEADER, HeaderValue::try_from(id).expect("it is plain"));
    response
}
