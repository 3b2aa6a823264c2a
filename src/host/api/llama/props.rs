//! The routes that describe a model to a client. They load no weights.

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use crate::{
    host::{
        api::{app::App, error::ApiError, fields::RequestContext},
        registry::ModelChoice,
    },
    shared::ipc::ModelInfo,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct ModelQuery {
    /// May be left out if the server was started with one model.
    model: Option<String>,
}

type Asked = Result<Query<ModelQuery>, QueryRejection>;

fn choice(context: &RequestContext, query: Asked) -> Result<ModelChoice, ApiError> {
    let Query(query) =
        query.map_err(|cause| ApiError::invalid("model", format_args!("is not valid: {cause}")))?;
    Ok(ModelChoice { id: query.model, caller: context.caller, ..ModelChoice::default() })
}

async fn inspect(app: &App, context: &RequestContext, query: Asked) -> Result<(String, ModelInfo), ApiError> {
    Ok(app.service.inspect(&choice(context, query)?).await?)
}

/// A model's LoRA adapters
#[utoipa::path(get, path = "/lora-adapters", operation_id = "list_adapters", tag = "llama-server", params(ModelQuery), responses(
    (status = 200, description = "The `id` and `name` of each. `path` is its name too, and `scale` is 0, since none is applied unasked", body = Vec<Object>),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn adapters(
    State(app): State<App>,
    context: RequestContext,
    query: Asked,
) -> Result<Json<Value>, ApiError> {
    let names = app.service.adapters(&choice(&context, query)?).await?;
    let describe = |(id, name)| json!({"id": id, "name": name, "path": name, "scale": 0.0});
    Ok(Json(names.iter().enumerate().map(describe).collect()))
}

/// A model's context, defaults and template
#[utoipa::path(get, path = "/props", operation_id = "props", tag = "llama-server", params(ModelQuery), responses(
    (status = 200, description = "As llama-server names them. `model_path` is the model's id", body = Object),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn props(
    State(app): State<App>,
    context: RequestContext,
    query: Asked,
) -> Result<Json<Value>, ApiError> {
    let (name, info) = inspect(&app, &context, query).await?;
    let sampling = info.sampling.resolve();
    let params = json!({
        "temperature": sampling.temperature, "top_k": sampling.top_k, "top_p": sampling.top_p, "min_p": sampling.min_p,
        "presence_penalty": sampling.presence_penalty, "frequency_penalty": sampling.frequency_penalty,
        "repeat_penalty": sampling.repetition_penalty, "repeat_last_n": sampling.repetition_window, "n_predict": -1,
    });
    Ok(Json(json!({
        "default_generation_settings": {"params": params, "n_ctx": info.context},
        "total_slots": info.slots,
        "model_alias": name,
        "model_path": name,
        "n_embd": info.width,
        "runtime": info.runtime.name(),
        "supports_thinking": info.prompting.reasons,
        "model_ftype": info.quantisation,
        "modalities": {"vision": info.prompting.sees, "audio": info.prompting.hears, "video": false},
        "chat_template": info.prompting.template,
        "bos_token": info.prompting.bos_text.unwrap_or_default(),
        "eos_token": info.prompting.eos_text.unwrap_or_default(),
        "build_info": concat!("snapserve ", env!("CARGO_PKG_VERSION")),
    })))
}

/// A model's special tokens and template
///
/// With this route of vLLM's, lm-eval uses the server's tokenizer.
#[utoipa::path(get, path = "/tokenizer_info", operation_id = "tokenizer_info", tag = "llama-server", params(ModelQuery), responses(
    (status = 200, description = "Its `bos_token`, `eos_token` and `chat_template`", body = Object),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn tokenizer_info(
    State(app): State<App>,
    context: RequestContext,
    query: Asked,
) -> Result<Json<Value>, ApiError> {
    let (_, ModelInfo { prompting, .. }) = inspect(&app, &context, query).await?;
    Ok(Json(
        json!({"bos_token": prompting.bos_text, "eos_token": prompting.eos_text, "chat_template": prompting.template}),
    ))
}
