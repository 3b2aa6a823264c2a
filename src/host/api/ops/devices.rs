//! `GET /v1/devices`.

use axum::{Json, extract::State};

use crate::host::{api::app::App, supervisor::Devices};

/// Each device, and for one that is not available, the reason and the remedy
#[utoipa::path(get, path = "/v1/devices", operation_id = "list_devices", tag = "Operations", responses(
    (status = 200, description = "The devices", body = Devices),
))]
pub(crate) async fn list(State(app): State<App>) -> Json<Devices> {
    Json(app.service.devices().await)
}
