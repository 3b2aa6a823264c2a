//! `POST /v1/chat/completions`.

mod message;
mod request;
mod response;
mod stream;
mod tools;

use std::time::Instant;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};

use self::{
    request::ChatRequest,
    response::{ChatChunk, ChatCompletion, Envelope},
};
use super::{App, body::JsonBody, error::ApiError};
use crate::protocol::{Job, Purpose};

/// Answer a chat
///
/// A field that is not listed is refused by name, unless it cannot change the answer.
#[utoipa::path(post, path = "/v1/chat/completions", operation_id = "create_chat_completion", tag = "OpenAI",
    request_body = ChatRequest,
    responses(
        (status = 200, description = "The reply; with `stream`, its chunks and then `[DONE]`", content(
            (ChatCompletion = "application/json"),
            (ChatChunk = "text/event-stream"),
        )),
        (status = 400, description = "A bad field, or a prompt that is too long", body = ApiError),
        (status = 404, description = "No such model is stored", body = ApiError),
        (status = 429, description = "The queue is full; see `Retry-After`", body = ApiError),
        (status = "default", description = "Another error", body = ApiError),
    ),
)]
pub(super) async fn create(
    State(app): State<App>,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Response, ApiError> {
    let arrived = Instant::now();
    let chat = request.validate()?;
    let (name, plan) = app.plan(chat.model, ("compute", chat.compute), chat.choice).await?;
    let prompt = app.pool.prepare(&plan, chat.chat).await?;
    let size = plan.model.info.vocabulary_size;
    if let Some((token, _)) = chat.sampling.bias.iter().find(|(token, _)| *token >= size) {
        return Err(ApiError::invalid(
            "logit_bias",
            format_args!("names token {token}, and the model has {size}"),
        ));
    }
    let job = Job {
        max_tokens: plan.model.token_limit(prompt.tokens.len(), chat.max_tokens)?,
        prompt: prompt.tokens,
        sampling: chat.sampling,
        stop: [chat.stop, prompt.stop].concat(),
        ignore_eos: chat.ignore_eos,
        form: prompt.form,
        purpose: Purpose::Answer,
    };
    let mut ticket = app.pool.submit(&plan, job, arrived).await?;
    if chat.stream {
        return Ok(stream::respond(ticket, name, chat.include_usage, app.ping_interval));
    }
    let (parts, outcome) = ticket.finish().await?;
    Ok(Json(ChatCompletion::new(Envelope::new(name, ticket.placement()), parts, &outcome)).into_response())
}
