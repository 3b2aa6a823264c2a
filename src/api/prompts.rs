//! The routes that prepare a prompt and do not run it. They load no weights, and take a prompt beyond the context.

use axum::{Extension, Json, extract::State, http::HeaderMap};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    App,
    access::Caller,
    body::JsonBody,
    chat::ChatRequest,
    error::ApiError,
    reply::Generation,
    responses::{self, ResponseRequest},
    target::Need,
};
use crate::protocol::{Prompt, is_stand_in};

#[derive(Serialize, ToSchema)]
pub(super) struct RenderedPrompt {
    /// An image or a sound reads as `<__media__>`.
    prompt: String,
    /// What the model is given. Null stands for a vector of an image or a sound.
    token_ids: Vec<Option<i32>>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct InputTokens {
    #[schema(example = "response.input_tokens")]
    object: &'static str,
    input_tokens: usize,
}

/// Render a chat to its prompt
#[utoipa::path(post, path = "/v1/chat/completions/render", operation_id = "render_chat", tag = "Inspection",
    request_body = ChatRequest,
    responses(
        (status = 200, description = "The prompt", body = RenderedPrompt),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(super) async fn render(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Json<RenderedPrompt>, ApiError> {
    let prompt = prepare(&app, caller, request.validate(&headers, app.fetcher()).await?).await?;
    let token_ids = prompt.tokens.into_iter().map(|token| (!is_stand_in(token)).then_some(token)).collect();
    Ok(Json(RenderedPrompt { prompt: prompt.text, token_ids }))
}

/// Count a chat's tokens
#[utoipa::path(post, path = "/v1/chat/completions/input_tokens", operation_id = "count_chat_tokens", tag = "Inspection",
    request_body = ChatRequest,
    responses(
        (status = 200, description = "The count", body = InputTokens),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(super) async fn count_chat(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Json<InputTokens>, ApiError> {
    Ok(count(prepare(&app, caller, request.validate(&headers, app.fetcher()).await?).await?))
}

/// Count the tokens of a response's input
#[utoipa::path(post, path = "/v1/responses/input_tokens", operation_id = "count_response_tokens", tag = "OpenAI",
    request_body = ResponseRequest,
    responses(
        (status = 200, description = "The count", body = InputTokens),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(super) async fn count_response(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<ResponseRequest>,
) -> Result<Json<InputTokens>, ApiError> {
    let (generation, _) = request.validate(app.fetcher()).await?;
    prepare(&app, caller, generation).await.map(count).map_err(responses::in_own_terms)
}

async fn prepare(app: &App, caller: Caller, generation: Generation) -> Result<Prompt, ApiError> {
    let (_, plan) = app.plan(generation.settings.target, caller, Need::Text).await?;
    Ok(app.pool.prepare(&plan, generation.drafts).await?.remove(0))
}

fn count(prompt: Prompt) -> Json<InputTokens> {
    Json(InputTokens { object: "response.input_tokens", input_tokens: prompt.tokens.len() })
}
