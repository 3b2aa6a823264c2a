//! `GET /health` and `GET /ready`.

use axum::{Json, extract::State, http::StatusCode};
use serde::Serialize;
use utoipa::ToSchema;

use crate::host::api::{app::App, error::ApiError};

#[derive(Serialize, ToSchema)]
pub(crate) struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Whether the process lives
#[utoipa::path(get, path = "/health", tag = "Operations", responses((status = 200, description = "It does", body = Health)))]
pub(crate) async fn health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Whether the models named at start have been loaded
#[utoipa::path(get, path = "/ready", tag = "Operations", responses(
    (status = 200, description = "They have", body = Health),
    (status = 503, description = "Not yet", body = ApiError),
))]
pub(crate) async fn ready(State(app): State<App>) -> Result<Json<Health>, ApiError> {
    if !app.service.is_ready() {
        let message = "the models named at start are still being fetched or loaded";
        return Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, Some("not_ready"), message));
    }
    Ok(health().await)
}

/// A line of text, for GenieX's clients that look for their server here
#[utoipa::path(get, path = "/v1/", operation_id = "banner", tag = "Operations", responses(
    (status = 200, description = "The process lives", body = String),
))]
pub(crate) async fn banner() -> &'static str {
    "snapserve is running"
}
