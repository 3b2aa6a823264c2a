//! `POST /v1/responses`. It runs as a chat does, and stores nothing.

mod events;
mod input;
mod output;
mod request;
mod tools;

use axum::{
    Extension, Json,
    extract::State,
    response::{IntoResponse, Response, sse::Event},
};

use self::{
    events::{StreamEvent, Writer},
    output::ResponseObject,
};
pub(super) use self::{
    input::{Input, InputContent, messages},
    request::{ResponseRequest, in_own_terms},
};
use super::{attachments::Fetcher, reply::Reply, settings::Generation};
use crate::host::{
    api::{app::App, body::JsonBody, error::ApiError, sse},
    registry::Caller,
};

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
pub(crate) async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<ResponseRequest>,
) -> Result<Response, ApiError> {
    let (Generation { request, .. }, mut asked) =
        request.validate(caller, Fetcher::new(&app.service.config)).await?;
    let stream = request.stream;
    let mut reply = Reply::new(app.service.generate(request).await.map_err(in_own_terms)?, "resp_");
    asked.echo_sampling(&reply.events.sampling);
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
    Ok(sse::respond(sse::until_done(events), app.service.config.ping_interval))
}
