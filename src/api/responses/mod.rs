//! `POST /v1/responses`. It runs as a chat does, and stores nothing.

mod events;
mod input;
mod output;
mod request;
mod tools;

use std::time::Instant;

use axum::{
    Extension, Json,
    extract::State,
    response::{IntoResponse, Response, sse::Event},
};

pub(super) use self::request::ResponseRequest;
use self::{
    events::{StreamEvent, Writer},
    output::ResponseObject,
};
use super::{App, access::Caller, body::JsonBody, error::ApiError, sse};

/// Create a response
///
/// Nothing is stored, so each request must carry the whole conversation.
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
pub(super) async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<ResponseRequest>,
) -> Result<Response, ApiError> {
    let arrived = Instant::now();
    let (generation, mut asked) = request.validate(app.fetcher()).await?;
    let stream = generation.settings.stream;
    let mut reply = app.generate(generation, caller, "resp_", arrived).await.map_err(in_own_terms)?;
    asked.echo_sampling(&reply.sampling);
    let mut writer = Writer::new(reply.envelope(), asked);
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
                yield Event::default().event(event.r#type).json_data(event).expect("an event is JSON");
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
    Ok(sse::respond(events, app.ping_interval))
}

/// An error about a chat's field, under the name that the field has here.
pub(super) fn in_own_terms(error: ApiError) -> ApiError {
    error.renamed("messages", "input").renamed("response_format", "text.format")
}
