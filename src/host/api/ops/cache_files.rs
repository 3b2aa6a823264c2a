//! `POST /cache/save` and `/cache/load`, which only a server that belongs to one program has.

use std::path::PathBuf;

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};

use crate::{
    host::api::{
        app::App,
        body::{JsonBody, Undeclared},
        error::ApiError,
        fields::{RequestContext, TargetFields},
    },
    shared::job::Token,
};

#[derive(Deserialize)]
pub(crate) struct SaveRequest {
    path: PathBuf,
    tokens: Vec<Token>,
    #[serde(flatten)]
    rest: Undeclared,
}

#[derive(Deserialize)]
pub(crate) struct LoadRequest {
    path: PathBuf,
    #[serde(flatten)]
    rest: Undeclared,
}

#[derive(Serialize)]
pub(crate) struct Cached {
    tokens: Vec<Token>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub(crate) async fn save(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(SaveRequest { path, tokens, rest }): JsonBody<SaveRequest>,
) -> Result<Json<Cached>, ApiError> {
    let model = TargetFields::read(rest, &mut context, |_, _| false)?;
    let saved = app.service.save_cache(&model, tokens.clone(), path).await;
    saved.map_err(|error| ApiError::from(error).renamed("messages", "tokens"))?;
    Ok(Json(Cached { tokens, warnings: context.warnings_and(Vec::new()) }))
}

pub(crate) async fn load(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(LoadRequest { path, rest }): JsonBody<LoadRequest>,
) -> Result<Json<Cached>, ApiError> {
    let model = TargetFields::read(rest, &mut context, |_, _| false)?;
    let loaded = app.service.load_cache(&model, path).await;
    let (tokens, warning) = loaded.map_err(|error| ApiError::from(error).renamed("messages", "path"))?;
    Ok(Json(Cached { tokens, warnings: context.warnings_and(Vec::from_iter(warning)) }))
}
