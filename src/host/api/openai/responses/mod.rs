//! `POST /v1/responses`. It runs as a chat does.

mod events;
pub(crate) mod history;
mod input;
mod output;
mod request;
mod tools;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};

use self::{
    events::{StreamEvent, Writer},
    output::ResponseObject,
};
pub(super) use self::{
    input::{Input, InputContent, messages},
    request::{ResponseRequest, in_own_terms},
};
use crate::host::{
    api::{
        app::App,
        body::JsonBody,
        error::ApiError,
        fields::{Generation, RequestContext},
        reply::Reply,
        sse,
    },
    aside,
};

/// Create a response
///
/// Unless `store` is false, it is kept in memory for a later request with the same key to go on from.
#[utoipa::path(post, path = "/v1/responses", operation_id = "create_response", tag = "OpenAI",
    request_body = ResponseRequest,
    responses(
        (status = 200, description = "The response; with `stream`, its events and then `[DONE]`", content(
            (ResponseObject = "application/json"),
            (StreamEvent = "text/event-stream"),
        )),
        (status = 400, description = "A bad field, or an input that is too long", body = ApiError),
        (status = "default", description = "Another error", body = ApiError),
    ),
)]
pub(crate) async fn create(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<ResponseRequest>,
) -> Result<Response, ApiError> {
    let (Generation { request, .. }, mut asked) = request.validate(&app, &mut context).await?;
    let (stream, caller) = (request.stream, context.caller);
    let mut reply = Reply::start(&app, request, context, "resp_").await.map_err(in_own_terms)?;
    asked.echo_sampling(&reply.events.sampling);
    let (history, store) = (asked.history.take(), app.responses.clone());
    let keep =
        history.map(|history| Box::new(move |response: &_| history.keep(&store, caller, response)) as _);
    let mut writer = Writer::new(reply.envelope(), asked, keep);
    if !stream {
        while let Some((_, update)) = reply.next().await? {
            writer.write(reply.envelope(), update);
            writer.take_events();
        }
        return Ok(Json(writer.response).into_response());
    }
    let events = async_stream::stream! {
        loop {
            for event in writer.take_events() {
                yield sse::named(event.r#type, event);
            }
            if writer.has_ended() {
                break;
            }
            match reply.next().await {
                Ok(Some((_, update))) => writer.write(reply.envelope(), update),
                Ok(None) => break,
                Err(error) => writer.fail(&error),
            }
        }
    };
    // Its first and last events hold the whole response, and the last one stores the conversation.
    Ok(sse::respond(sse::until_done(aside::stream_if(true, events)), app.service.config.ping_interval))
}
