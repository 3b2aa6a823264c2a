//! `POST /v1/logits`, as GenieX has it.

use std::time::Instant;

use axum::{Extension, Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    App,
    access::Caller,
    body::{self, JsonBody, Undeclared},
    error::ApiError,
    target::{Need, TargetFields},
};
use crate::protocol::{Draft, Job, Readout, Wants};

/// About 100 MB of JSON.
const MAX_LOGITS: usize = 1 << 23;

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input_ids": [1, 504, 3575], "top_n": 3}))]
pub(super) struct LogitsRequest {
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
pub(super) struct Logits {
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
pub(super) async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<LogitsRequest>,
) -> Result<Json<Logits>, ApiError> {
    let (arrived, param) = (Instant::now(), "input_ids");
    let target = body::from_fields::<TargetFields>(request.rest)?.validate(|_, _| false)?;
    let scope = target.scope(caller);
    let (model, plan) = app.plan(target, caller, Need::Text).await?;
    let vocab_size = plan.model.info.vocabulary_size as usize;
    let (top_n, of_prompt) = (request.top_n.unwrap_or(20).min(vocab_size), request.last_only != Some(true));
    let tokens = request.input_ids;
    plan.token_limit(tokens.len(), None).map_err(|error| ApiError::from(error).renamed("messages", param))?;
    let count = if of_prompt { tokens.len() } else { 1 } * if top_n == 0 { vocab_size } else { top_n };
    if count > MAX_LOGITS {
        let complaint = format!(
            "asks for {count} logits, and a reply has room for {MAX_LOGITS}; lower it, or set `last_only`"
        );
        return Err(ApiError::invalid("top_n", complaint));
    }

    let prompt =
        app.pool.prepare(&plan, vec![Draft::Tokens { param: param.into(), tokens }]).await?.remove(0);
    let job = Job { wants: Wants::Logits { top: top_n, of_prompt }, scope, ..Job::new(prompt.tokens, 1) };
    let mut ticket = app.pool.submit(&plan, job, arrived).await?;
    let rows = ticket.finish().await?.0.into_iter().filter_map(|readout| match readout {
        Readout::Logits { tokens, logits } => Some(LogitsRow { token_ids: tokens, logits }),
        _ => None,
    });
    let (rows, placement) = (Vec::from_iter(rows), ticket.placement().clone());
    let (device, warnings) = (placement.device, placement.warnings);
    Ok(Json(Logits { model, device, warnings, n_rows: rows.len(), vocab_size, top_n, rows }))
}
