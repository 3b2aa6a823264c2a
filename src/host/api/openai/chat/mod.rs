//! `POST /v1/chat/completions`.

mod geniex;
mod message;
mod request;
mod response;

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
    attachments::Fetcher,
    reply::{Reply, Update},
    settings::Generation,
    usage::Usage,
};
use crate::host::{
    api::{app::App, body::JsonBody, error::ApiError, sse},
    registry::Caller,
};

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
pub(crate) async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Response, ApiError> {
    if let Some(model) = request.warm_up(&headers, caller)? {
        app.service.load(&model).await?;
        return Ok(Json(()).into_response());
    }
    let Generation { request, include_usage } =
        request.validate(&headers, caller, Fetcher::new(&app.service.config)).await?;
    let is_streamed = request.stream;
    let has_logprobs = request.top_logprobs.is_some();
    let mut reply = Reply::new(app.service.generate(request).await?, "chatcmpl-");
    if is_streamed {
        let chunks = sse::until_done(chunks(reply, has_logprobs, include_usage));
        return Ok(sse::respond(chunks, app.service.config.ping_interval));
    }
    let choices = reply.events.finish().await?;
    Ok(Json(ChatCompletion::new(reply.envelope(), choices, has_logprobs)).into_response())
}

fn chunks(mut reply: Reply, has_logprobs: bool, include_usage: bool) -> impl Stream<Item = Event> {
    async_stream::stream! {
        // For each choice that has begun, the calls that it has.
        let mut calls = vec![None; reply.events.choices()];
        let mut usage = Usage::default();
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
