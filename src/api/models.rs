//! `GET /v1/models` and `GET /v1/models/{id}`.

use std::time::UNIX_EPOCH;

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
};
use serde::Serialize;
use utoipa::ToSchema;

use super::{App, error::ApiError};
use crate::store::LocalModel;

#[derive(Serialize, ToSchema)]
pub(super) struct ModelList {
    #[schema(example = "list")]
    object: &'static str,
    data: Vec<Model>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Model {
    #[schema(example = "ibm-granite/granite-4.0-350m:Q8_0")]
    id: String,
    #[schema(example = "model")]
    object: &'static str,
    /// When its file was written, in Unix seconds.
    created: u64,
    /// The repository's organisation, or `local`.
    owned_by: String,
    size_bytes: u64,
    /// `llama_cpp` or `qairt`, as the ids of its devices begin.
    runtime: &'static str,
    /// The tokens that one request may use. Absent until the model is first used.
    #[serde(skip_serializing_if = "Option::is_none")]
    context_length: Option<usize>,
}

/// The models named at start, and every other stored model
#[utoipa::path(get, path = "/v1/models", operation_id = "list_models", tag = "OpenAI", responses(
    (status = 200, description = "The models", body = ModelList),
))]
pub(super) async fn list(State(app): State<App>) -> Json<ModelList> {
    let models = app.pool.catalog().list().await;
    Json(ModelList { object: "list", data: models.into_iter().map(|file| describe(&app, file)).collect() })
}

/// One model
#[utoipa::path(get, path = "/v1/models/{id}", operation_id = "retrieve_model", tag = "OpenAI",
    params(("id" = String, Path, description = "Its slash may be escaped or not")),
    responses(
        (status = 200, description = "The model", body = Model),
        (status = 404, description = "No such model is stored", body = ApiError),
    ),
)]
pub(super) async fn retrieve(
    State(app): State<App>,
    path: Result<Path<Vec<String>>, PathRejection>,
) -> Result<Json<Model>, ApiError> {
    let Path(parts) =
        path.map_err(|rejection| ApiError::invalid("id", format_args!("is not valid: {rejection}")))?;
    let file = app.pool.catalog().find(&parts.join("/")).await?;
    Ok(Json(describe(&app, file)))
}

fn describe(app: &App, file: LocalModel) -> Model {
    Model {
        object: "model",
        created: file.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        owned_by: file.id.split_once('/').map_or("local", |(org, _)| org).into(),
        size_bytes: file.size,
        runtime: file.runtime().name(),
        context_length: app.pool.known_context(&file),
        id: file.id,
    }
}
