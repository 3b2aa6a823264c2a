//! `POST /v1/completions`.

mod response;

use std::time::Instant;

use axum::{
    Extension, Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::ToSchema;

use self::response::{TextCompletion, Writer};
use super::{
    App,
    access::Caller,
    body::{JsonBody, Undeclared, within},
    error::ApiError,
    limits, logprobs,
    reply::{Generation, Update},
    settings::{Settings, SettingsFields, token_limit},
    sse,
    texts::Texts,
    usage::Usage,
};
use crate::protocol::{Draft, Wants};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"prompt": "The capital of France is"}))]
pub(super) struct CompletionRequest {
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
pub(super) async fn create(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    JsonBody(request): JsonBody<CompletionRequest>,
) -> Result<Response, ApiError> {
    let arrived = Instant::now();
    let (n, echo) = (within("n", request.n, 1..=limits::CHOICES, 1)?, request.echo == Some(true));
    let settings =
        Settings::read(request.rest, |name, value| name == "best_of" && (value == 1 || value == n))?;
    let (stream, include_usage, has_logprobs) =
        (settings.stream, settings.include_usage, request.logprobs.is_some());
    let generation = Generation {
        settings,
        drafts: request.prompt.drafts(
            "prompt",
            limits::CHOICES / n,
            |param, text| Draft::Raw { param, text },
            |param, tokens| Draft::Tokens { param, tokens },
        )?,
        n,
        max_tokens: token_limit("max_tokens", request.max_tokens.or(Some(16)))?,
        wants: if has_logprobs {
            logprobs::wanted("logprobs", request.logprobs, echo)?
        } else {
            Wants::TextAlone
        },
    };
    let mut reply = app
        .generate(generation, caller, "cmpl-", arrived)
        .await
        .map_err(|error| error.renamed("messages", "prompt"))?;
    let writer = |index: usize| Writer::new(index, echo.then(|| &*reply.prompts[index / n]), has_logprobs);
    let mut writers = Vec::from_iter((0..reply.choices()).map(writer));
    if !stream {
        let choices = reply.finish().await?;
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
    Ok(sse::respond(events, app.ping_interval))
}
