//! `POST /v1/embeddings`.

use std::time::Instant;

use axum::{Extension, Json, extract::State};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    App,
    access::Caller,
    body::{self, JsonBody, Undeclared, within},
    error::ApiError,
    target::{Need, TargetFields},
    texts::Texts,
};
use crate::protocol::{Draft, Job, Readout, Wants};

const MAX_INPUTS: usize = 2048;

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input": ["A red apple.", "Fruit"]}))]
pub(super) struct EmbeddingRequest {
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
pub(super) struct EmbeddingList {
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
pub(super) async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<EmbeddingRequest>,
) -> Result<Json<EmbeddingList>, ApiError> {
    let arrived = Instant::now();
    let target = body::from_fields::<TargetFields>(request.rest)?.validate(|_, _| false)?;
    let of_tokens = match request.model_token_ids {
        Some(true) => |param, tokens| Draft::Tokens { param, tokens },
        _ => |param, tokens| Draft::UnknownTokens { param, tokens },
    };
    let drafts =
        request.input.drafts("input", MAX_INPUTS, |param, text| Draft::Plain { param, text }, of_tokens)?;
    let (model, plan) = app.plan(target, caller, Need::Embeddings).await?;
    let all = plan.model.info.dimensions.unwrap_or_default();
    let dimensions = within("dimensions", request.dimensions, 1..=all, all)?;

    let prompts = app.pool.prepare(&plan, drafts).await?;
    let lengths: Vec<_> = prompts.iter().map(|prompt| prompt.tokens.len()).collect();
    if let Some(index) = lengths.iter().position(|&length| length > plan.context) {
        let complaint = format!(
            "has {} tokens in text {index}, and this model's maximum context length is {} tokens",
            lengths[index], plan.context
        );
        return Err(ApiError::invalid("input", complaint).coded("context_length_exceeded"));
    }
    let tokens = prompts.into_iter().flat_map(|prompt| prompt.tokens).collect();
    let job = Job { wants: Wants::Embeddings { lengths }, ..Job::new(tokens, 0) };
    let mut ticket = app.pool.submit(&plan, job, arrived).await?;
    let (readouts, outcome) = ticket.finish().await?;

    let vectors = readouts.iter().filter_map(|readout| match readout {
        Readout::Embedding(vector) => Some(encode(&vector[..dimensions], request.encoding_format)),
        _ => None,
    });
    let (placement, prompt_tokens) = (ticket.placement().clone(), outcome.completion.prompt_tokens);
    Ok(Json(EmbeddingList {
        object: "list",
        data: vectors
            .enumerate()
            .map(|(index, embedding)| Embedding { object: "embedding", index, embedding })
            .collect(),
        model,
        device: placement.device,
        warnings: placement.warnings,
        usage: EmbeddingUsage { prompt_tokens, total_tokens: prompt_tokens },
    }))
}

fn encode(vector: &[f32], encoding: Option<Encoding>) -> Vector {
    let length =
        vector.iter().map(|&number| f64::from(number).powi(2)).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
    let unit = vector.iter().map(|&number| (f64::from(number) / length) as f32);
    match encoding {
        None | Some(Encoding::Float) => Vector::Floats(unit.collect()),
        Some(Encoding::Base64) => {
            Vector::Base64(BASE64_STANDARD.encode(Vec::from_iter(unit.flat_map(f32::to_le_bytes))))
        }
    }
}
