//! `POST /v1/completions`.

mod response;

use axum::{
    Extension, Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use self::response::{TextCompletion, Writer};
use super::{
    reply::{Reply, Update},
    settings::{Generation, SettingsFields},
    texts::Texts,
    usage::Usage,
};
use crate::{
    host::{
        api::{
            app::App,
            body::{JsonBody, Undeclared},
            error::ApiError,
            sse,
        },
        error::{in_range, within},
        registry::Caller,
        service::{MAX_CHOICES, MAX_TOP_LOGPROBS},
    },
    shared::job::PromptInput,
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"prompt": "The capital of France is"}))]
pub(crate) struct CompletionRequest {
    /// No template is applied, and control tokens in it count. A string is given the token that the
    /// model wants first, unless it begins with that.
    prompt: Texts,
    /// Cut to the room that the prompt leaves. Also read as `max_completion_tokens`.
    #[serde(alias = "max_completion_tokens")]
    #[schema(default = 16, minimum = 1)]
    max_tokens: Option<usize>,
    /// The choices for each prompt; up to 128 for all together.
    #[schema(default = 1, minimum = 1, maximum = 128)]
    n: Option<usize>,
    /// Give each token's log-probability, and those of this many of the likeliest.
    #[schema(maximum = 20)]
    logprobs: Option<usize>,
    /// Begin the text, and its log-probabilities, with the prompt.
    echo: Option<bool>,
    #[serde(flatten)]
    #[schema(value_type = SettingsFields)]
    rest: Undeclared,
}

/// Continue a raw prompt
#[utoipa::path(post, path = "/v1/completions", operation_id = "create_completion", tag = "OpenAI",
    request_body = CompletionRequest,
    responses(
        (status = 200, description = "The completion; with `stream`, its chunks and then `[DONE]`", content(
            (TextCompletion = "application/json"),
            (TextCompletion = "text/event-stream"),
        )),
        (status = 400, description = "A bad field, or a prompt that is too long", body = ApiError),
        (status = "default", description = "Another error", body = ApiError),
    ),
)]
pub(crate) async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<CompletionRequest>,
) -> Result<Response, ApiError> {
    let n = within("n", request.n, 1..=MAX_CHOICES, 1)?;
    let echo = request.echo == Some(true);
    let is_harmless = |name: &str, value: &Value| name == "best_of" && (value == 1 || value == n);
    let Generation { request: mut generation, include_usage } =
        Generation::read(request.rest, caller, is_harmless)?;
    generation.inputs = request.prompt.inputs(
        "prompt",
        MAX_CHOICES / n,
        |param, text| PromptInput::Raw { param, text },
        |param, tokens| PromptInput::Tokens { param, tokens },
    )?;
    generation.n = n;
    generation.max_tokens = request.max_tokens.or(Some(16));
    generation.top_logprobs = in_range("logprobs", request.logprobs, 0..=MAX_TOP_LOGPROBS)?;
    generation.prompt_logprobs = echo;
    let is_streamed = generation.stream;
    let events = app.service.generate(generation).await;
    let mut reply =
        Reply::new(events.map_err(|error| ApiError::from(error).renamed("messages", "prompt"))?, "cmpl-");

    let writer = |index: usize| {
        Writer::new(index, echo.then(|| &*reply.events.prompts[index / n]), request.logprobs.is_some())
    };
    let mut writers = Vec::from_iter((0..reply.events.choices()).map(writer));
    if !is_streamed {
        let choices = reply.events.finish().await?;
        return Ok(Json(TextCompletion::whole(reply.envelope(), writers, choices, n)).into_response());
    }
    let events = async_stream::stream! {
        let mut usage = Usage::default();
        loop {
            match reply.next().await {
                Ok(Some((index, update))) => {
                    if let Update::Finished(outcome, _) = &update {
                        usage.add(outcome, index % n == 0);
                    }
                    yield sse::event(TextCompletion::chunk(reply.envelope(), &mut writers[index], update));
                }
                Ok(None) if include_usage => break yield sse::event(TextCompletion::usage(reply.envelope(), usage)),
                Ok(None) => break,
                Err(error) => break yield sse::event(error),
            }
        }
    };
    Ok(sse::respond(sse::until_done(events), app.service.config.ping_interval))
}
