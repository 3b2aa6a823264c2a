//! The routes that prepare a prompt and do not run it. They load no weights, and take a prompt beyond the context.

use axum::{Extension, Json, extract::State, http::HeaderMap};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    attachments::Fetcher,
    chat::ChatRequest,
    responses::{self, ResponseRequest},
    settings::Generation,
};
use crate::{
    host::{
        api::{app::App, body::JsonBody, error::ApiError},
        registry::Caller,
    },
    shared::job::{Prompt, is_stand_in},
};

#[derive(Serialize, ToSchema)]
pub(crate) struct RenderedPrompt {
    /// An image or a sound reads as `<__media__>`.
    prompt: String,
    /// What the model is given. Null stands for a vector of an image or a sound.
    token_ids: Vec<Option<i32>>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct InputTokens {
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
pub(crate) async fn render(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Json<RenderedPrompt>, ApiError> {
    let prompt =
        prepare(&app, request.validate(&headers, caller, Fetcher::new(&app.service.config)).await?).await?;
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
pub(crate) async fn count_chat(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Json<InputTokens>, ApiError> {
    Ok(count(
        prepare(&app, request.validate(&headers, caller, Fetcher::new(&app.service.config)).await?).await?,
    ))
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
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<ResponseRequest>,
) -> Result<Json<InputTokens>, ApiError> {
    let (generation, _) = request.validate(caller, Fetcher::new(&app.service.config)).await?;
    prepare(&app, generation).await.map(count).map_err(responses::in_own_terms)
}

async fn prepare(app: &App, generation: Generation) -> Result<Prompt, ApiError> {
    Ok(app.service.tokenize(generation.request).await?.remove(0))
}

fn count(prompt: Prompt) -> Json<InputTokens> {
    Json(InputTokens { object: "response.input_tokens", input_tokens: prompt.tokens.len() })
}
