//! `GET /v1/models` and `GET /v1/models/{id}`.

use std::time::UNIX_EPOCH;

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::host::{
    api::{app::App, error::ApiError},
    service::ModelSummary,
};

#[derive(Serialize, ToSchema)]
pub(crate) struct ModelList {
    #[schema(example = "list")]
    object: &'static str,
    data: Vec<Model>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Model {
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
    /// `vlm` for a model that has an encoder for images or sounds, and `llm` for any other.
    model_type: &'static str,
    /// The tokens that one request may use. Absent until the model is first used.
    #[serde(skip_serializing_if = "Option::is_none")]
    context_length: Option<usize>,
}

/// The models named at start, and every other stored model
#[utoipa::path(get, path = "/v1/models", operation_id = "list_models", tag = "OpenAI", responses(
    (status = 200, description = "The models", body = ModelList),
))]
pub(crate) async fn list(State(app): State<App>) -> Json<ModelList> {
    let models = app.service.models().await;
    Json(ModelList { object: "list", data: models.into_iter().map(describe).collect() })
}

/// One model
#[utoipa::path(get, path = "/v1/models/{id}", operation_id = "retrieve_model", tag = "OpenAI",
    params(("id" = String, Path, description = "Its slash may be escaped or not")),
    responses(
        (status = 200, description = "The model", body = Model),
        (status = 404, description = "No such model is stored", body = ApiError),
    ),
)]
pub(crate) async fn retrieve(
    State(app): State<App>,
    path: Result<Path<Vec<String>>, PathRejection>,
) -> Result<Json<Model>, ApiError> {
    let Path(parts) =
        path.map_err(|rejection| ApiError::invalid("id", format_args!("is not valid: {rejection}")))?;
    Ok(Json(describe(app.service.model(&parts.join("/")).await?)))
}

fn describe(model: ModelSummary) -> Model {
    Model {
        object: "model",
        created: model.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        owned_by: model.id.split_once('/').map_or("local", |(org, _)| org).into(),
        size_bytes: model.size,
        runtime: model.runtime,
        model_type: if model.has_encoder { "vlm" } else { "llm" },
        context_length: model.context,
        id: model.id,
    }
}
