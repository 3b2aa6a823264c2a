//! `POST /v1/rerank`, as llama-server, Jina and Cohere have it, and Cohere's `/v2/rerank`.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{
    app::App,
    body::{JsonBody, Undeclared},
    error::ApiError,
    fields::{RequestContext, TargetFields},
    limits,
    reply::new_id,
};
use crate::host::{
    error::{at_least_one, at_most},
    service::RerankRequest,
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"query": "What is a panda?", "documents": ["A bear of China.", "Paris"], "top_n": 1}))]
pub(crate) struct RerankFields {
    query: String,
    /// Up to 2,048.
    documents: Option<Vec<Document>>,
    /// In place of `documents`. The reply is then a bare list, as from text-embeddings-inference.
    texts: Option<Vec<String>>,
    /// Give only the best so many.
    #[schema(minimum = 1)]
    top_n: Option<usize>,
    /// Give each document's text back.
    #[serde(alias = "return_text")]
    return_documents: Option<bool>,
    /// True gives logits, and false probabilities. By default a score is as sentence-transformers gives it.
    raw_scores: Option<bool>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string, or an object with a `text`")]
enum Document {
    Text(String),
    Object { text: String },
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Ranking {
    id: String,
    #[schema(example = "list")]
    object: &'static str,
    /// The best is first.
    results: Vec<Ranked>,
    model: String,
    device: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
    usage: RerankUsage,
}

#[derive(Serialize, ToSchema)]
struct Ranked {
    /// Its place in `documents`.
    index: usize,
    relevance_score: f32,
    #[serde(skip_serializing_if = "Option::is_none")]
    document: Option<Returned>,
}

#[derive(Serialize, ToSchema)]
struct Returned {
    text: String,
}

#[derive(Serialize, ToSchema)]
struct RerankUsage {
    prompt_tokens: usize,
    total_tokens: usize,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub(crate) enum RerankReply {
    Ranking(Ranking),
    /// For `texts`: the `index`, the `score` and any `text` of each.
    List(Vec<Value>),
}

/// Rank documents by how well they answer a query
///
/// It also answers at `/rerank`, `/reranking` and `/v1/reranking`.
#[utoipa::path(post, path = "/v1/rerank", operation_id = "rerank", tag = "llama-server", request_body = RerankFields, responses(
    (status = 200, description = "The documents' places and scores", body = RerankReply),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn create(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(fields): JsonBody<RerankFields>,
) -> Result<Json<RerankReply>, ApiError> {
    let RerankFields { query, documents, texts, top_n, return_documents, raw_scores, rest } = fields;
    let is_harmless = |name: &str, value: &Value| ["truncate", "truncation"].contains(&name) && value == true;
    let model = TargetFields::read(rest, &mut context, is_harmless)?;
    let is_list = documents.is_none() && texts.is_some();
    let text = |(Document::Text(text) | Document::Object { text })| text;
    let documents = documents.map(|documents| documents.into_iter().map(text).collect()).or(texts);
    let documents: Vec<_> = documents.ok_or_else(|| ApiError::invalid("documents", "is required"))?;
    at_most("documents", documents.len(), limits::EMBEDDING_INPUTS, "texts")?;
    at_least_one("top_n", top_n)?;
    let returned = if return_documents == Some(true) { documents.clone() } else { Vec::new() };
    let as_probabilities = raw_scores.map(|is_raw| !is_raw);
    let scored = app.service.rerank(RerankRequest { model, query, documents, as_probabilities }).await?;

    let mut returned = returned.into_iter().map(|text| Returned { text });
    let ranked = |(index, relevance_score)| Ranked { index, relevance_score, document: returned.next() };
    let mut results = Vec::from_iter(scored.scores.into_iter().enumerate().map(ranked));
    results.sort_by(|one, other| other.relevance_score.total_cmp(&one.relevance_score));
    results.truncate(top_n.unwrap_or(usize::MAX));
    if is_list {
        let entry = |own: Ranked| json!({"index": own.index, "score": own.relevance_score, "text": own.document.map(|own| own.text)});
        return Ok(Json(RerankReply::List(results.into_iter().map(entry).collect())));
    }
    Ok(Json(RerankReply::Ranking(Ranking {
        id: new_id("rerank-"),
        object: "list",
        results,
        model: scored.model,
        device: scored.device,
        warnings: context.warnings_and(scored.warnings),
        usage: RerankUsage { prompt_tokens: scored.prompt_tokens, total_tokens: scored.prompt_tokens },
    })))
}

/// Rank documents, as Cohere does
///
/// Its clients rely on scores from 0 to 1, so here `raw_scores` is false by default.
#[utoipa::path(post, path = "/v2/rerank", operation_id = "cohere_rerank", tag = "Cohere", request_body = RerankFields, responses(
    (status = 200, description = "The documents' places and scores", body = RerankReply),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn create_as_cohere(
    app: State<App>,
    context: RequestContext,
    JsonBody(fields): JsonBody<RerankFields>,
) -> Result<Json<RerankReply>, ApiError> {
    create(app, context, JsonBody(RerankFields { raw_scores: fields.raw_scores.or(Some(false)), ..fields }))
        .await
}
