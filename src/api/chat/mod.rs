//! `POST /v1/chat/completions`.

mod geniex;
mod message;
mod request;
mod response;

use std::time::Instant;

use axum::{
    Extension, Json,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response, sse::Event},
};
use futures_util::Stream;

use self::response::{ChatChunk, ChatCompletion};
pub(super) use self::{
    message::{InputAudio, role},
    request::ChatRequest,
};
use super::{
    App,
    access::Caller,
    body::JsonBody,
    error::ApiError,
    reply::{Reply, Update},
    sse,
    target::Need,
    usage::Usage,
};
use crate::protocol::Wants;

/// Answer a chat
///
/// A field that is not listed is refused by name, unless it cannot change the answer. A request with no
/// messages loads the model and is answered with `null`, as by GenieX.
#[utoipa::path(post, path = "/v1/chat/completions", operation_id = "create_chat_completion", tag = "OpenAI",
    request_body = ChatRequest,
    responses(
        (status = 200, description = "The reply; with `stream`, its chunks and then `[DONE]`", content(
            (Option<ChatCompletion> = "application/json"),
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
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Response, ApiError> {
    let arrived = Instant::now();
    if let Some(target) = request.warm_up(&headers)? {
        app.pool.load(&app.plan(target, caller, Need::Text).await?.1).await?;
        return Ok(Json(()).into_response());
    }
    let generation = request.validate(&headers, app.fetcher()).await?;
    let (stream, include_usage) = (generation.settings.stream, generation.settings.include_usage);
    let has_logprobs = generation.wants != Wants::TextAlone;
    let mut reply = app.generate(generation, caller, "chatcmpl-", arrived).await?;
    if stream {
        return Ok(sse::respond(chunks(reply, has_logprobs, include_usage), app.ping_interval));
    }
    let choices = reply.finish().await?;
    Ok(Json(ChatCompletion::new(reply.envelope(), choices, has_logprobs)).into_response())
}

fn chunks(mut reply: Reply, has_logprobs: bool, include_usage: bool) -> impl Stream<Item = Event> {
    async_stream::stream! {
        // For each choice that has begun, the calls that it has.
        let (mut calls, mut usage) = (vec![None; reply.choices()], Usage::default());
        loop {
            let (index, update) = match reply.next().await {
                Ok(Some(next)) => next,
                Ok(None) if include_usage => break yield sse::event(ChatChunk::usage(reply.envelope(), usage)),
                Ok(None) => break,
                Err(error) => break yield sse::event(error),
            };
            // Load tools take the first chunk for the first token, so the role waits for that.
            if calls[index].is_none() {
                yield sse::event(ChatChunk::opening(reply.envelope(), index));
            }
            if let Update::Finished(outcome, _) = &update {
                usage.add(outcome, index == 0);
            }
            yield sse::event(ChatChunk::of(reply.envelope(), index, update, has_logprobs, calls[index].get_or_insert(0)));
        }
    }
}
