//! `POST /api/embed`, and the older `POST /api/embeddings`.

use std::time::Instant;

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::options;
use crate::{
    host::{
        api::{
            app::App,
            body::{JsonBody, Undeclared},
            error::ApiError,
            fields::{RequestContext, TargetFields, Texts},
            limits,
        },
        service::EmbedRequest,
    },
    shared::job::PromptInput,
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input": ["A red apple.", "Fruit"]}))]
pub(crate) struct OllamaEmbedRequest {
    /// `/api/embeddings` has it as `prompt`.
    #[serde(alias = "prompt")]
    input: Texts,
    /// Whether a text beyond the context is cut to it, with a warning.
    #[schema(default = true)]
    truncate: Option<bool>,
    dimensions: Option<usize>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct OllamaEmbeddings {
    model: String,
    device: String,
    embeddings: Vec<Vec<f32>>,
    /// In nanoseconds.
    total_duration: u64,
    prompt_eval_count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct OllamaEmbedding {
    embedding: Vec<f32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

/// Embed texts, as Ollama does
#[utoipa::path(post, path = "/api/embed", operation_id = "ollama_embed", tag = "Ollama", request_body = OllamaEmbedRequest, responses(
    (status = 200, description = "A vector for each text", body = OllamaEmbeddings),
    (status = "default", description = "An error", body = Object),
))]
pub(crate) async fn embed(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<OllamaEmbedRequest>,
) -> Result<Json<OllamaEmbeddings>, ApiError> {
    let began = Instant::now();
    let model = TargetFields::read(options::flatten(request.rest)?, &mut context, |_, _| false)?;
    let inputs = request.input.inputs(
        "input",
        limits::EMBEDDING_INPUTS,
        |param, text| PromptInput::Plain { param, text },
        |param, tokens| PromptInput::UnknownTokens { param, tokens },
    )?;
    let truncates = request.truncate != Some(false);
    let embeddings =
        app.service.embed(EmbedRequest { model, inputs, dimensions: request.dimensions, truncates }).await?;
    Ok(Json(OllamaEmbeddings {
        model: embeddings.model,
        device: embeddings.device,
        embeddings: embeddings.vectors,
        total_duration: began.elapsed().as_nanos() as u64,
        prompt_eval_count: embeddings.prompt_tokens,
        warnings: context.warnings_and(embeddings.warnings),
    }))
}

/// Embed one text, as Ollama did
#[utoipa::path(post, path = "/api/embeddings", operation_id = "ollama_embeddings", tag = "Ollama", request_body = OllamaEmbedRequest, responses(
    (status = 200, description = "Its vector", body = OllamaEmbedding),
    (status = "default", description = "An error", body = Object),
))]
pub(crate) async fn embed_one(
    app: State<App>,
    context: RequestContext,
    request: JsonBody<OllamaEmbedRequest>,
) -> Result<Json<OllamaEmbedding>, ApiError> {
    if !matches!(request.0.input, Texts::Text(_)) {
        return Err(ApiError::invalid("prompt", "must be a string"));
    }
    let Json(OllamaEmbeddings { mut embeddings, warnings, .. }) = embed(app, context, request).await?;
    Ok(Json(OllamaEmbedding { embedding: embeddings.remove(0), warnings }))
}
