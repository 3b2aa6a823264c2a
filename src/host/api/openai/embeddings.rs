//! `POST /v1/embeddings`.

use axum::{Json, extract::State};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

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
pub(crate) struct EmbeddingRequest {
    /// Up to 2,048 texts. Token ids must be the model's own, with those that begin and end a text.
    input: Texts,
    /// Says that the token ids in `input` are the model's own. Without it, ids that may be OpenAI's are refused.
    model_token_ids: Option<bool>,
    encoding_format: Option<Encoding>,
    /// Keep only the first so many. That suits a model that was trained for it.
    #[schema(minimum = 1)]
    dimensions: Option<usize>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Float,
    Base64,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct EmbeddingList {
    #[schema(example = "list")]
    object: &'static str,
    data: Vec<Embedding>,
    model: String,
    device: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
    usage: EmbeddingUsage,
}

#[derive(Serialize, ToSchema)]
struct Embedding {
    #[schema(example = "embedding")]
    object: &'static str,
    index: usize,
    embedding: Vector,
}

/// Of length 1. In base64 it is little-endian 32-bit floats.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Vector {
    Floats(Vec<f32>),
    Base64(String),
}

#[derive(Serialize, ToSchema)]
struct EmbeddingUsage {
    prompt_tokens: usize,
    total_tokens: usize,
}

/// Embed texts
#[utoipa::path(post, path = "/v1/embeddings", operation_id = "create_embedding", tag = "OpenAI",
    request_body = EmbeddingRequest,
    responses(
        (status = 200, description = "A vector for each text", body = EmbeddingList),
        (status = 400, description = "A bad field, or a text that is too long", body = ApiError),
        (status = "default", description = "Another error", body = ApiError),
    ),
)]
pub(crate) async fn create(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<EmbeddingRequest>,
) -> Result<Json<EmbeddingList>, ApiError> {
    let model = TargetFields::read(request.rest, &mut context, |_, _| false)?;
    let of_tokens = match request.model_token_ids {
        Some(true) => |param, tokens| PromptInput::Tokens { param, tokens },
        _ => |param, tokens| PromptInput::UnknownTokens { param, tokens },
    };
    let inputs = request.input.inputs(
        "input",
        limits::EMBEDDING_INPUTS,
        |param, text| PromptInput::Plain { param, text },
        of_tokens,
    )?;
    let embeddings = app
        .service
        .embed(EmbedRequest { model, inputs, dimensions: request.dimensions, truncates: false })
        .await?;
    let write = |(index, vector)| Embedding {
        object: "embedding",
        index,
        embedding: encode(vector, request.encoding_format),
    };
    Ok(Json(EmbeddingList {
        object: "list",
        data: embeddings.vectors.into_iter().enumerate().map(write).collect(),
        model: embeddings.model,
        device: embeddings.device,
        warnings: context.warnings_and(embeddings.warnings),
        usage: EmbeddingUsage {
            prompt_tokens: embeddings.prompt_tokens,
            total_tokens: embeddings.prompt_tokens,
        },
    }))
}

fn encode(vector: Vec<f32>, encoding: Option<Encoding>) -> Vector {
    match encoding {
        None | Some(Encoding::Float) => Vector::Floats(vector),
        Some(Encoding::Base64) => Vector::Base64(
            BASE64_STANDARD.encode(Vec::from_iter(vector.into_iter().flat_map(f32::to_le_bytes))),
        ),
    }
}
