//! `GET /v1/library`: what is stored, loaded and being pulled.

use std::time::UNIX_EPOCH;

use axum::{Extension, Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use super::engines::Engine;
use crate::{
    host::{
        api::{app::App, manager::Manager},
        service::LibraryEntry,
    },
    shared::{
        ipc::PullProgress,
        store::{Cache, Kind},
    },
};

#[derive(Serialize, ToSchema)]
pub(crate) struct Library {
    #[schema(example = "list")]
    object: &'static str,
    data: Vec<LibraryModel>,
    pulls: Vec<PullStatus>,
    /// What all loaded models together may use.
    memory_budget_bytes: u64,
    /// Whether this caller may change the library.
    is_admin: bool,
}

#[derive(Serialize, ToSchema)]
struct LibraryModel {
    id: String,
    aliases: Vec<String>,
    size_bytes: u64,
    /// When its file was written, in Unix seconds.
    created: u64,
    /// `llama_cpp` or `qairt`.
    runtime: &'static str,
    /// `llm`, `vlm`, `embedding`, `reranker` or `adapter`.
    kind: &'static str,
    /// `snapserve`, another program's name, `folder`, or `named` for one that the settings name.
    source: &'static str,
    can_delete: bool,
    /// Whether it answers a request that names no model.
    is_default: bool,
    is_pinned: bool,
    engines: Vec<Engine>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct PullStatus {
    model: String,
    /// `waiting`, `downloading`, `unpacking`, `converting` or `quantising`.
    status: &'static str,
    /// The file that is being downloaded.
    file: Option<String>,
    /// The bytes of this file or stage. The total is 0 if it is not known.
    completed_bytes: u64,
    total_bytes: u64,
}

impl PullStatus {
    pub(crate) fn new(model: String, PullProgress { stage, completed, total }: PullProgress) -> Self {
        let file = stage.file().map(String::from);
        Self { model, status: stage.name(), file, completed_bytes: completed, total_bytes: total }
    }
}

/// The models and adapters on this machine, their engines, and the pulls that are under way
#[utoipa::path(get, path = "/v1/library", operation_id = "list_library", tag = "Library", responses(
    (status = 200, description = "The library", body = Library),
))]
pub(crate) async fn list(State(app): State<App>, manager: Option<Extension<Manager>>) -> Json<Library> {
    // They are read first, so that a pull which has just ended is not missing from both lists.
    let pulls = app.service.registry.catalog.pulls.list();
    Json(Library {
        object: "list",
        data: app.service.library().await.into_iter().map(describe).collect(),
        pulls: pulls.into_iter().map(|(model, progress)| PullStatus::new(model, progress)).collect(),
        memory_budget_bytes: app.service.config.memory_budget(),
        is_admin: manager.is_some(),
    })
}

fn describe(entry: LibraryEntry) -> LibraryModel {
    let LibraryEntry { model, cache, kind, aliases, is_default, is_pinned, engines } = entry;
    LibraryModel {
        kind: Kind::name(kind, model.has_encoder),
        id: model.id,
        aliases,
        size_bytes: model.size,
        created: model.modified.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs(),
        runtime: model.runtime,
        source: cache.map_or("named", Cache::name),
        can_delete: cache == Some(Cache::Snapserve),
        is_default,
        is_pinned,
        engines: engines.into_iter().filter_map(Engine::new).collect(),
    }
}
