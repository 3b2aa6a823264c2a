//! `POST /v1/logits`, as GenieX has it.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::host::api::{
    app::App,
    body::{JsonBody, Undeclared},
    error::ApiError,
    fields::{RequestContext, TargetFields},
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input_ids": [1, 504, 3575], "top_n": 3}))]
pub(crate) struct LogitsRequest {
    /// Evaluated as they are, with no token put before them.
    input_ids: Vec<i32>,
    /// Give only the row that follows the last token.
    last_only: Option<bool>,
    /// The highest logits of each row. 0 is all, in the vocabulary's order.
    #[schema(default = 20)]
    top_n: Option<usize>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Logits {
    model: String,
    device: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
    n_rows: usize,
    vocab_size: usize,
    top_n: usize,
    /// Each follows the token at its index.
    rows: Vec<LogitsRow>,
}

#[derive(Serialize, ToSchema)]
struct LogitsRow {
    /// The highest first. Absent for a `top_n` of 0.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    token_ids: Vec<i32>,
    logits: Vec<f32>,
}

/// The model's raw logits
#[utoipa::path(post, path = "/v1/logits", operation_id = "create_logits", tag = "Inspection", request_body = LogitsRequest, responses(
    (status = 200, description = "The rows", body = Logits),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn create(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<LogitsRequest>,
) -> Result<Json<Logits>, ApiError> {
    let model = TargetFields::read(request.rest, &mut context, |_, _| false)?;
    let of_prompt = request.last_only != Some(true);
    let logits = app.service.logits(&model, request.input_ids, request.top_n.unwrap_or(20), of_prompt).await;
    let logits = logits.map_err(|error| ApiError::from(error).renamed("messages", "input_ids"))?;
    Ok(Json(Logits {
        model: logits.model,
        device: logits.placement.device,
        warnings: context.warnings_and(logits.placement.warnings),
        n_rows: logits.rows.len(),
        vocab_size: logits.vocabulary_size,
        top_n: logits.top_n,
        rows: logits.rows.into_iter().map(|(token_ids, logits)| LogitsRow { token_ids, logits }).collect(),
    }))
}
