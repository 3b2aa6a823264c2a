//! `POST /api/pull` and `DELETE /api/delete`.

use async_stream::stream;
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{options::without_tag, response};
use crate::{
    host::{
        api::{app::App, body::JsonBody, error::ApiError},
        registry::PullEvent,
    },
    shared::{ipc::PullProgress, store::digest::hex_digest},
};

#[derive(Deserialize, ToSchema)]
pub(crate) struct OllamaManageRequest {
    model: Option<String>,
    /// The older name of `model`.
    name: Option<String>,
    /// Of a pull. It is true by default.
    stream: Option<bool>,
}

impl OllamaManageRequest {
    fn model(&self) -> Result<&str, ApiError> {
        self.model
            .as_deref()
            .or(self.name.as_deref())
            .ok_or_else(|| ApiError::invalid("model", "is required"))
    }
}

/// Pull a model, as Ollama does
///
/// The name is one that `snapserve pull` takes, such as `hf.co/org/repo:Q4_K_M`. Ollama's own registry is not asked.
#[utoipa::path(post, path = "/api/pull", operation_id = "ollama_pull", tag = "Ollama", request_body = OllamaManageRequest, responses(
    (status = 200, description = "Its `status`; with `stream`, an object a line", content(
        (Object = "application/json"),
        (String = "application/x-ndjson"),
    )),
    (status = "default", description = "An error", body = Object),
))]
pub(crate) async fn pull(
    State(app): State<App>,
    JsonBody(request): JsonBody<OllamaManageRequest>,
) -> Result<Response, ApiError> {
    let mut pull = app.service.registry.catalog.pull(without_tag(request.model()?))?;
    let success = json!({"status": "success"});
    if request.stream == Some(false) {
        pull.finish().await?;
        return Ok(Json(success).into_response());
    }
    let objects = stream! {
        loop {
            match pull.next().await {
                Ok(PullEvent::Progress(progress)) => yield describe(&progress),
                Ok(PullEvent::Done(_)) => break yield success,
                Err(error) => break yield ApiError::from(error).to_ollama(),
            }
        }
    };
    Ok(response::lines(objects, false))
}

/// Clients keep a bar for each `digest`. This one tells files apart, and is no digest of their content.
fn describe(PullProgress { stage, completed, total }: &PullProgress) -> Value {
    let Some(file) = stage.file() else { return json!({"status": stage.name()}) };
    let digest = format!("sha256:{}", hex_digest(Sha256::new_with_prefix(file)));
    json!({"status": format!("pulling {file}"), "digest": digest, "completed": completed, "total": total})
}

/// Delete a stored model, as Ollama does
#[utoipa::path(delete, path = "/api/delete", operation_id = "ollama_delete", tag = "Ollama", request_body = OllamaManageRequest, responses(
    (status = 200, description = "It is deleted"),
    (status = "default", description = "An error", body = Object),
))]
pub(crate) async fn delete(
    State(app): State<App>,
    JsonBody(request): JsonBody<OllamaManageRequest>,
) -> Result<(), ApiError> {
    // To Ollama's clients a name with no tag is one model, and not all of a repository.
    let name = without_tag(request.model()?);
    let id = app.service.registry.catalog.find(name).await?.id;
    app.service.delete(&id).await?;
    Ok(())
}
