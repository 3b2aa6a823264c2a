//! `POST /v1/completions`.

mod response;

use std::mem::take;

use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use self::response::{TextCompletion, Writer};
use crate::{
    host::{
        api::{
            app::App,
            body::{JsonBody, Undeclared},
            error::ApiError,
            fields::{Generation, RequestContext, SettingsFields, Texts, from_base64},
            limits,
            reply::{Reply, Update},
            sse,
            usage::Usage,
        },
        aside,
        error::{at_most, in_range, within},
        service::{MAX_CHOICES, MAX_TOP_LOGPROBS},
    },
    shared::job::{Infill, PromptInput},
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"prompt": "The capital of France is"}))]
pub(crate) struct CompletionRequest {
    /// No template is applied, and control tokens in it count. A string is given the token that the
    /// model wants first, unless it begins with that.
    prompt: Option<Texts>,
    /// In place of `prompt`: vectors for the model's first layer, as little-endian 32-bit floats in base64.
    /// It needs a GGUF model.
    input_embd: Option<String>,
    /// The values in each vector of `input_embd`. `/props` gives it as `n_embd`.
    input_embd_dim: Option<usize>,
    /// A grammar in GBNF that the reply must match. Also read as `grammar_string`.
    #[serde(alias = "grammar_string")]
    grammar: Option<String>,
    /// The text after the gap that is to be filled in. It needs a model that has tokens for that.
    suffix: Option<String>,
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
///
/// The token limit is 16 by default. With 0, `echo` and `logprobs`, the prompt is only scored.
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
    mut context: RequestContext,
    JsonBody(request): JsonBody<CompletionRequest>,
) -> Result<Response, ApiError> {
    let n = within("n", request.n, 1..=MAX_CHOICES, 1)?;
    let echo = request.echo == Some(true);
    let is_harmless = |name: &str, value: &Value| name == "best_of" && (value == 1 || value == n);
    let Generation { request: mut generation, include_usage, limit_param } =
        Generation::read(request.rest, &mut context, is_harmless)?;
    generation.inputs = match (request.prompt, request.input_embd) {
        (Some(prompt), None) => prompt.inputs(
            "prompt",
            MAX_CHOICES / n,
            |param, text| PromptInput::Raw { param, text },
            |param, tokens| PromptInput::Tokens { param, tokens },
        )?,
        (None, Some(values)) => vec![vectors(&values, request.input_embd_dim)?],
        (None, None) => return Err(ApiError::invalid("prompt", "is required")),
        (Some(_), Some(_)) => {
            return Err(ApiError::invalid("input_embd", "cannot be combined with `prompt`"));
        }
    };
    generation.n = n;
    if let Some(suffix) = request.suffix.filter(|suffix| !suffix.is_empty()) {
        if echo {
            return Err(ApiError::invalid("suffix", "cannot be combined with `echo`"));
        }
        for input in &mut generation.inputs {
            let PromptInput::Raw { text, .. } = input else {
                return Err(ApiError::invalid("suffix", "needs a `prompt` of text"));
            };
            let infill = Infill {
                param: "suffix".into(),
                prefix: take(text),
                suffix: suffix.clone(),
                files: Vec::new(),
            };
            *input = PromptInput::Infill(infill.into());
        }
    }
    if let Some(grammar) = request.grammar.filter(|grammar| !grammar.is_empty()) {
        let bytes = grammar.len() * generation.inputs.len();
        at_most("grammar", bytes, limits::SCHEMA_BYTES, "bytes of rules for all prompts together")?;
        let bind = |input| PromptInput::WithGrammar(Box::new(input), grammar.clone());
        generation.inputs = generation.inputs.into_iter().map(bind).collect();
    }
    if limit_param.is_none() {
        generation.max_tokens = Some(16);
    }
    generation.top_logprobs = in_range("logprobs", request.logprobs, 0..=MAX_TOP_LOGPROBS)?;
    generation.prompt_logprobs = echo;
    let is_streamed = generation.stream;
    let reply = Reply::start(&app, generation, context, "cmpl-").await;
    let mut reply = reply.map_err(|error| error.renamed("messages", "prompt"))?;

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
                    if let Update::Finished(outcome, ..) = &update {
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
    let events = aside::stream_if(echo || request.logprobs.is_some(), events);
    Ok(sse::respond(sse::until_done(events), app.service.config.ping_interval))
}

fn vectors(values: &str, width: Option<usize>) -> Result<PromptInput, ApiError> {
    let param = "input_embd";
    let values = from_base64(values.as_bytes()).map_err(|cause| ApiError::invalid(param, cause))?;
    let width = width.ok_or_else(|| ApiError::invalid("input_embd_dim", "is required with `input_embd`"))?;
    Ok(PromptInput::Vectors { param: param.into(), values, width })
}
