//! `POST /infill`.

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    host::{
        api::{
            app::App,
            body::{JsonBody, Undeclared},
            error::ApiError,
            fields::{Generation, RequestContext, SettingsFields},
            reply::{Reply, Update, with_warnings},
            sse,
            usage::Timings,
        },
        supervisor::Outcome,
    },
    shared::job::{FinishReason, Infill, Part, PromptInput},
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"input_prefix": "def add(a, b):\n    return ", "input_suffix": "\n", "n_predict": 16}))]
pub(crate) struct InfillRequest {
    input_prefix: String,
    input_suffix: String,
    /// It follows `input_prefix`.
    #[serde(default)]
    prompt: String,
    /// Other files for the model to see.
    #[serde(default)]
    input_extra: Vec<ExtraFile>,
    #[serde(flatten)]
    #[schema(value_type = SettingsFields)]
    rest: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct ExtraFile {
    #[serde(default)]
    filename: String,
    text: String,
}

/// Fill in a gap in a text
///
/// The model must have tokens for that. With an `n_predict` of 0, the prompt is only cached.
#[utoipa::path(post, path = "/infill", operation_id = "infill", tag = "llama-server", request_body = InfillRequest, responses(
    (status = 200, description = "The `content`; with `stream`, its pieces, of which the last has `stop`", content(
        (Object = "application/json"),
        (Object = "text/event-stream"),
    )),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn create(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<InfillRequest>,
) -> Result<Response, ApiError> {
    // A reply has every field, whichever were asked for.
    let mut generation =
        Generation::read(request.rest, &mut context, |name, _| name == "response_fields")?.request;
    let infill = Infill {
        param: "input_suffix".into(),
        prefix: request.input_prefix + &request.prompt,
        suffix: request.input_suffix,
        files: request.input_extra.into_iter().map(|file| (file.filename, file.text)).collect(),
    };
    generation.inputs = vec![PromptInput::Infill(infill.into())];
    let is_streamed = generation.stream;
    let reply = Reply::start(&app, generation, context, "").await;
    let mut reply = reply.map_err(|error| error.renamed("messages", "input_prefix"))?;
    if !is_streamed {
        let choice = reply.events.finish().await?.remove(0);
        let content = choice.text();
        return Ok(Json(last(&mut reply, content, &choice.outcome, choice.stop)).into_response());
    }
    let events = async_stream::stream! {
        loop {
            match reply.next().await {
                Ok(Some((_, Update::Part(Part::Content(text), _)))) => yield sse::event(json!({"content": text, "stop": false})),
                Ok(Some((_, Update::Part(..)))) => {}
                Ok(Some((_, Update::Finished(outcome, _, stop)))) => yield sse::event(last(&mut reply, String::new(), &outcome, stop)),
                Ok(None) => break,
                Err(error) => break yield sse::event(error),
            }
        }
    };
    Ok(sse::respond(events, app.service.config.ping_interval))
}

fn last(reply: &mut Reply, content: String, outcome: &Outcome, stop: Option<String>) -> Value {
    let completion = &outcome.completion;
    let envelope = reply.envelope();
    let object = json!({
        "content": content,
        "stop": true,
        "stop_type": match completion.reason {
            FinishReason::EndOfText | FinishReason::ToolCalls => "eos",
            FinishReason::StopString(_) => "word",
            FinishReason::Length => "limit",
        },
        "stopping_word": stop.unwrap_or_default(),
        "model": envelope.model,
        "device": envelope.device,
        "tokens_evaluated": completion.prompt_tokens,
        "tokens_cached": completion.cached_tokens,
        "tokens_predicted": completion.generated_tokens,
        "truncated": false,
        "timings": Timings::new(outcome),
    });
    with_warnings(object, envelope.warnings)
}
