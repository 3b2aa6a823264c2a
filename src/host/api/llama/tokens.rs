//! The routes that turn texts and chats into tokens and back. They load no weights.

use axum::{Json, extract::State, http::HeaderMap};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    host::api::{
        app::App,
        body::{JsonBody, Undeclared},
        error::ApiError,
        fields::{RequestContext, TargetFields},
        openai::{chat::ChatRequest, prompts},
        reply::with_warnings,
    },
    shared::job::PromptInput,
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"content": "Why is the sky blue?"}))]
pub(crate) struct TokenizeRequest {
    /// Also read as `prompt`, as by vLLM.
    #[serde(default, alias = "prompt")]
    content: String,
    /// Add the tokens that the model puts around a text. Also read as `add_special_tokens`.
    #[serde(default, alias = "add_special_tokens")]
    add_special: bool,
    /// Whether control tokens in the text count as such.
    #[schema(default = true)]
    parse_special: Option<bool>,
    /// Give each token as its `id` and its `piece`.
    #[serde(default)]
    with_pieces: bool,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Tokenized {
    tokens: Vec<WrittenToken>,
    count: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(required = false)]
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum WrittenToken {
    Id(i32),
    Spelled {
        id: i32,
        /// A string, or the bytes of a piece that is part of a character.
        piece: Value,
    },
}

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"tokens": [504, 3575]}))]
pub(crate) struct DetokenizeRequest {
    #[serde(default)]
    tokens: Vec<i32>,
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    rest: Undeclared,
}

/// Tokenise a text
#[utoipa::path(post, path = "/tokenize", operation_id = "tokenize", tag = "llama-server", request_body = TokenizeRequest, responses(
    (status = 200, description = "Its tokens", body = Tokenized),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn tokenize(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<TokenizeRequest>,
) -> Result<Json<Tokenized>, ApiError> {
    if request.rest.contains_key("messages") {
        return Err(ApiError::invalid(
            "messages",
            "is not read here; `/v1/chat/completions/render` gives a chat's tokens",
        ));
    }
    let model = TargetFields::read(request.rest, &mut context, |_, _| false)?;
    let parses_special = request.parse_special != Some(false);
    let input =
        PromptInput::Encode { text: request.content, adds_special: request.add_special, parses_special };
    let ids = app.service.convert(&model, input).await?.tokens;
    let tokens: Vec<_> = if request.with_pieces {
        let pieces = app.service.convert(&model, PromptInput::Decode(ids.clone())).await?.pieces;
        let spell = |(id, bytes): (i32, Vec<u8>)| {
            let piece = String::from_utf8(bytes).map_or_else(|error| error.into_bytes().into(), Value::from);
            WrittenToken::Spelled { id, piece }
        };
        ids.into_iter().zip(pieces).map(spell).collect()
    } else {
        ids.into_iter().map(WrittenToken::Id).collect()
    };
    Ok(Json(Tokenized { count: tokens.len(), tokens, warnings: context.warnings.into_sentences() }))
}

/// Spell tokens
#[utoipa::path(post, path = "/detokenize", operation_id = "detokenize", tag = "llama-server", request_body = DetokenizeRequest, responses(
    (status = 200, description = "Their text, as `content` and, for vLLM's clients, as `prompt`", body = Object),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn detokenize(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<DetokenizeRequest>,
) -> Result<Json<Value>, ApiError> {
    let model = TargetFields::read(request.rest, &mut context, |_, _| false)?;
    let text = app.service.convert(&model, PromptInput::Decode(request.tokens)).await?.text;
    Ok(Json(with_warnings(json!({"content": text, "prompt": text}), context.warnings.into_sentences())))
}

/// Render a chat to its prompt's text
#[utoipa::path(post, path = "/apply-template", operation_id = "apply_template", tag = "llama-server", request_body = ChatRequest, responses(
    (status = 200, description = "The `prompt`", body = Object),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn apply_template(
    State(app): State<App>,
    mut context: RequestContext,
    headers: HeaderMap,
    JsonBody(request): JsonBody<ChatRequest>,
) -> Result<Json<Value>, ApiError> {
    let prompt = prompts::prepare(&app, request.validate(&headers, &mut context).await?, context).await?;
    Ok(Json(with_warnings(json!({"prompt": prompt.text}), prompt.warnings)))
}
