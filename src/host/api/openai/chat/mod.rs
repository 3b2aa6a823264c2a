//! `POST /v1/chat/completions`.

mod format;
mod geniex;
mod message;
mod request;
mod response;

use axum::{
    Json,
    extract::State,
    http::HeaderMap,
    response::{IntoResponse, Response, sse::Event},
};
use futures_util::Stream;

use self::response::{ChatChunk, ChatCompletion, Form};
pub(in crate::host::api) use self::{message::InputAudio, request::ChatRequest};
use crate::host::{
    api::{
        app::App,
        body::JsonBody,
        error::ApiError,
        fields::{Generation, RequestContext},
        reply::{Reply, Update},
        sse,
        usage::Usage,
    },
    aside,
};

/// Answer a chat
///
/// A field that is not listed is ignored, and named in `warnings`. A request with no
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
    mut context: RequestContext,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Response, ApiError> {
    if let Some(model) = request.warm_up(&headers, &mut context)? {
        app.service.load(&model).await?;
        return Ok(Json(()).into_response());
    }
    let has_functions = request.has_functions();
    let Generation { request, include_usage, .. } = request.validate(&headers, &mut context).await?;
    let is_streamed = request.stream;
    let form = Form { has_logprobs: request.top_logprobs.is_some(), has_functions };
    let mut reply = Reply::start(&app, request, context, "chatcmpl-").await?;
    if is_streamed {
        let chunks = sse::until_done(aside::stream_if(form.has_logprobs, chunks(reply, form, include_usage)));
        return Ok(sse::respond(chunks, app.service.config.ping_interval));
    }
    let choices = reply.events.finish().await?;
    Ok(Json(ChatCompletion::new(reply.envelope(), choices, form)).into_response())
}

fn chunks(mut reply: Reply, form: Form, include_usage: bool) -> impl Stream<Item = Event> {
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
            if let Update::Finished(outcome, ..) = &update {
                usage.add(outcome, index == 0);
            }
            yield sse::event(ChatChunk::of(reply.envelope(), index, update, form, calls[index].get_or_insert(0)));
        }
    }
}
