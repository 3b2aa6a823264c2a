//! `GET /v1/devices`.

use axum::{Json, extract::State};

use super::App;
use crate::pool::Devices;

/// Each device, and for one that is not available, the reason and the remedy
#[utoipa::path(get, path = "/v1/devices", operation_id = "list_devices", tag = "Operations", responses(
    (status = 200, description = "The devices", body = Devices),
))]
pub(super) async fn list(State(app): State<App>) -> Json<Devices> {
    Json(app.pool.devices().await)
}
