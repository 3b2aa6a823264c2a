//! The routes that prepare a prompt and do not run it. They load no weights, and take a prompt beyond the context.

use axum::{Json, extract::State, http::HeaderMap};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    chat::ChatRequest,
    responses::{self, ResponseRequest},
};
use crate::{
    host::api::{
        app::App,
        body::JsonBody,
        error::ApiError,
        fields::{Generation, RequestContext},
    },
    shared::job::{Prompt, is_stand_in},
};

#[derive(Serialize, ToSchema)]
pub(crate) struct RenderedPrompt {
    /// An image or a sound reads as `<__media__>`.
    prompt: String,
    /// What the model is given. Null stands for a vector of an image or a sound.
    token_ids: Vec<Option<i32>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct InputTokens {
    #[schema(example = "response.input_tokens")]
    object: &'static str,
    input_tokens: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

/// Render a chat to its prompt
#[utoipa::path(post, path = "/v1/chat/completions/render", operation_id = "render_chat", tag = "Inspection",
    request_body = ChatRequest,
    responses(
        (status = 200, description = "The prompt", body = RenderedPrompt),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(crate) async fn render(
    State(app): State<App>,
    mut context: RequestContext,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Json<RenderedPrompt>, ApiError> {
    let prompt = prepare(&app, request.validate(&headers, &mut context).await?, context).await?;
    let token_ids = prompt.tokens.into_iter().map(|token| (!is_stand_in(token)).then_some(token)).collect();
    Ok(Json(RenderedPrompt { prompt: prompt.text, token_ids, warnings: prompt.warnings }))
}

/// Count a chat's tokens
#[utoipa::path(post, path = "/v1/chat/completions/input_tokens", operation_id = "count_chat_tokens", tag = "Inspection",
    request_body = ChatRequest,
    responses(
        (status = 200, description = "The count", body = InputTokens),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(crate) async fn count_chat(
    State(app): State<App>,
    mut context: RequestContext,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Json<InputTokens>, ApiError> {
    Ok(count(prepare(&app, request.validate(&headers, &mut context).await?, context).await?))
}

/// Count the tokens of a response's input
#[utoipa::path(post, path = "/v1/responses/input_tokens", operation_id = "count_response_tokens", tag = "OpenAI",
    request_body = ResponseRequest,
    responses(
        (status = 200, description = "The count", body = InputTokens),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(crate) async fn count_response(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<ResponseRequest>,
) -> Result<Json<InputTokens>, ApiError> {
    let (generation, _) = request.validate(&app, &mut context).await?;
    prepare(&app, generation, context).await.map(count).map_err(responses::in_own_terms)
}

/// The prompt has all of the request's warnings.
pub(in crate::host::api) async fn prepare(
    app: &App,
    generation: Generation,
    context: RequestContext,
) -> Result<Prompt, ApiError> {
    let mut prompt = app.service.tokenize(generation.request).await?.remove(0);
    prompt.warnings = context.warnings_and(prompt.warnings);
    Ok(prompt)
}

fn count(Prompt { tokens, warnings, .. }: Prompt) -> Json<InputTokens> {
    Json(InputTokens { object: "response.input_tokens", input_tokens: tokens.len(), warnings })
}
