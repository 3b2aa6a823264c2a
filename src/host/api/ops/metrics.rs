//! `GET /metrics`.

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};

use crate::host::api::app::App;

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "Operations", responses(
    (status = 200, description = "Prometheus's text format", body = String, content_type = "text/plain"),
))]
pub(crate) async fn metrics(State(app): State<App>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], app.service.scrape().await)
}
