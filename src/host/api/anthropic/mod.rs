//! Anthropic's dialect: `POST /v1/messages`, and the count of its tokens.

mod content;
mod events;
mod request;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use self::{events::Writer, request::MessagesRequest};
use super::{
    app::App,
    body::JsonBody,
    error::ApiError,
    fields::RequestContext,
    openai::prompts,
    reply::{Reply, with_warnings},
    sse,
};

/// Create a message
///
/// The reply and its errors are as Anthropic's. A message also has `device`, `timings` and any `warnings`.
#[utoipa::path(post, path = "/v1/messages", operation_id = "create_message", tag = "Anthropic",
    request_body = MessagesRequest,
    responses(
        (status = 200, description = "The message; with `stream`, its events", content(
            (Object = "application/json"),
            (Object = "text/event-stream"),
        )),
        (status = "default", description = "An error", body = Object),
    ),
)]
pub(crate) async fn create(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<MessagesRequest>,
) -> Result<Response, ApiError> {
    let request = request.validate(&mut context).await?.request;
    let is_streamed = request.stream;
    let mut reply = Reply::start(&app, request, context, "msg_").await.map_err(in_own_terms)?;
    let mut writer = Writer::default();
    if !is_streamed {
        while let Some((_, update)) = reply.next().await? {
            writer.write(&mut reply, update);
        }
        return Ok(Json(writer.message).into_response());
    }
    let events = async_stream::stream! {
        loop {
            match reply.next().await {
                Ok(Some((_, update))) => {
                    for event in writer.write(&mut reply, update) {
                        yield sse::named(event["type"].as_str().unwrap_or_default(), &event);
                    }
                }
                Ok(None) => break,
                Err(error) => break yield sse::named("error", error.to_anthropic()),
            }
        }
    };
    Ok(sse::respond(events, app.service.config.ping_interval))
}

/// Count a message's tokens
#[utoipa::path(post, path = "/v1/messages/count_tokens", operation_id = "count_message_tokens", tag = "Anthropic",
    request_body = MessagesRequest,
    responses(
        (status = 200, description = "The count, in `input_tokens`", body = Object),
        (status = "default", description = "An error", body = Object),
    ),
)]
pub(crate) async fn count_tokens(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<MessagesRequest>,
) -> Result<Json<Value>, ApiError> {
    let generation = request.validate(&mut context).await?;
    let prompt = prompts::prepare(&app, generation, context).await.map_err(in_own_terms)?;
    Ok(Json(with_warnings(json!({"input_tokens": prompt.tokens.len()}), prompt.warnings)))
}

fn in_own_terms(error: ApiError) -> ApiError {
    error.renamed("response_format", "output_config.format").renamed("stop", "stop_sequences")
}
