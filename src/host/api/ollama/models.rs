//! What Ollama tells of its models and of itself.

use std::{
    collections::HashSet,
    time::{Duration, SystemTime},
};

use axum::{Json, extract::State};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{options::without_tag, response::timestamp};
use crate::{
    host::{
        api::{app::App, body::JsonBody, error::ApiError, fields::RequestContext},
        registry::ModelChoice,
        scheduler,
        service::ModelSummary,
    },
    shared::{
        ipc::ModelKind,
        store::{digest::hex_digest, header::Header, variant},
    },
};

/// Clients compare this with the releases of Ollama that brought tools, formats and reasoning.
const API_VERSION: &str = "0.12.11";
/// When a model that stays loaded is said to expire.
const FAR: Duration = Duration::from_secs(100 * 365 * 86_400);

#[derive(Deserialize, ToSchema)]
pub(crate) struct OllamaShowRequest {
    model: Option<String>,
    /// The older name of `model`.
    name: Option<String>,
}

/// The models, as Ollama lists them
#[utoipa::path(get, path = "/api/tags", operation_id = "ollama_tags", tag = "Ollama", responses(
    (status = 200, description = "The `models`", body = Object),
))]
pub(crate) async fn tags(State(app): State<App>) -> Json<Value> {
    let mut models = Vec::new();
    for model in app.service.models().await {
        models.push(describe(&model).await.0);
    }
    Json(json!({"models": models}))
}

/// The loaded models, as Ollama lists them
#[utoipa::path(get, path = "/api/ps", operation_id = "ollama_ps", tag = "Ollama", responses(
    (status = 200, description = "The `models`. `expires_at` is the latest that an idle one stays until", body = Object),
))]
pub(crate) async fn ps(State(app): State<App>) -> Json<Value> {
    let engines = app.service.supervisor.engines().await;
    let mut models = Vec::new();
    let mut seen = HashSet::new();
    for model in app.service.models().await.into_iter().filter(|model| seen.insert(model.path.clone())) {
        let own = engines.iter().filter(|engine| {
            engine.spec.path == model.path && engine.status.state == scheduler::State::Ready
        });
        if own.clone().next().is_some() {
            let keepalive =
                app.service.config.keepalive.filter(|_| !own.clone().any(|engine| engine.is_pinned));
            let mut entry = describe(&model).await.0;
            entry["size"] = own.clone().map(|engine| engine.memory).sum::<u64>().into();
            entry["size_vram"] = own
                .filter(|engine| !engine.spec.lane.is_cpu())
                .map(|engine| engine.memory)
                .sum::<u64>()
                .into();
            entry["context_length"] = model.context.into();
            entry["expires_at"] = timestamp(SystemTime::now() + keepalive.unwrap_or(FAR).min(FAR)).into();
            models.push(entry);
        }
    }
    Json(json!({"models": models}))
}

/// One model, as Ollama shows it
#[utoipa::path(post, path = "/api/show", operation_id = "ollama_show", tag = "Ollama", request_body = OllamaShowRequest, responses(
    (status = 200, description = "Its `details`, `capabilities`, Jinja `template` and `model_info`", body = Object),
    (status = "default", description = "An error", body = Object),
))]
pub(crate) async fn show(
    State(app): State<App>,
    context: RequestContext,
    JsonBody(request): JsonBody<OllamaShowRequest>,
) -> Result<Json<Value>, ApiError> {
    let name =
        app.service.registry.catalog.name(request.model.or(request.name).as_deref().map(without_tag))?;
    let (entry, mut model_info) = describe(&app.service.model(&name).await?).await;
    let choice = ModelChoice { id: Some(name), caller: context.caller, ..ModelChoice::default() };
    let (_, info) = app.service.inspect(&choice).await?;
    // Clients size their prompts by this key, so it has the context that a request really gets.
    let architecture = entry["details"]["family"].as_str().unwrap_or_default();
    model_info[format!("{architecture}.context_length")] = info.context.into();
    model_info["general.architecture"] = architecture.into();
    let generates = info.kind == ModelKind::Decoder;
    let capabilities = [
        ("completion", generates),
        ("tools", generates),
        ("insert", generates && info.prompting.infills),
        ("thinking", generates && info.prompting.reasons),
        ("vision", info.prompting.sees),
        ("embedding", matches!(info.kind, ModelKind::Embedder { .. })),
    ];
    Ok(Json(json!({
        "modelfile": "",
        "parameters": format!("num_ctx {}", info.context),
        "template": info.prompting.template,
        "details": entry["details"],
        "model_info": model_info,
        "capabilities": Vec::from_iter(capabilities.iter().filter(|(_, has)| *has).map(|(name, _)| name)),
        "modified_at": entry["modified_at"],
    })))
}

/// The release of Ollama whose API this is
#[utoipa::path(get, path = "/api/version", operation_id = "ollama_version", tag = "Ollama", responses(
    (status = 200, description = "That `version`, and the server's own in `snapserve`", body = Object),
))]
pub(crate) async fn version() -> Json<Value> {
    Json(json!({"version": API_VERSION, "snapserve": env!("CARGO_PKG_VERSION")}))
}

/// A model's entry in a list, and the small values of its file's header.
async fn describe(model: &ModelSummary) -> (Value, Value) {
    let path = model.path.clone();
    let header =
        tokio::task::spawn_blocking(move || Header::read(&path)).await.expect("reading does not panic");
    let (format, values) = header.map_or((model.runtime, json!({})), |header| ("gguf", header.values));
    let family = values["general.architecture"].as_str().unwrap_or(model.runtime);
    let details = json!({
        "parent_model": "",
        "format": format,
        "family": family,
        "families": [family],
        "parameter_size": values["general.size_label"].as_str().unwrap_or_default(),
        "quantization_level": variant::quant_of(&model.path.to_string_lossy()).unwrap_or_default(),
    });
    // It tells one model from another, and is no digest of the weights.
    let digest =
        hex_digest(Sha256::new_with_prefix(format!("{} {} {:?}", model.id, model.size, model.modified)));
    let entry = json!({
        "name": model.id,
        "model": model.id,
        "modified_at": timestamp(model.modified),
        "size": model.size,
        "digest": digest,
        "details": details,
    });
    (entry, values)
}
