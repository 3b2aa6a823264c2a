//! `GET /v1/engines`.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use super::App;
use crate::{pool::EngineStatus, scheduler};

#[derive(Serialize, ToSchema)]
pub(super) struct EngineList {
    #[schema(example = "list")]
    object: &'static str,
    data: Vec<Engine>,
}

#[derive(Serialize, ToSchema)]
struct Engine {
    model: String,
    device: &'static str,
    /// Null until its process has started.
    pid: Option<u32>,
    /// `loading`, `ready` or `unloading`.
    state: &'static str,
    running: usize,
    waiting: usize,
    context_length: usize,
    threads: usize,
    /// What it counts for in the memory budget.
    memory_bytes: u64,
}

/// The engines that have a process
#[utoipa::path(get, path = "/v1/engines", operation_id = "list_engines", tag = "Operations", responses(
    (status = 200, description = "The engines", body = EngineList),
))]
pub(super) async fn list(State(app): State<App>) -> Json<EngineList> {
    Json(EngineList {
        object: "list",
        data: app.pool.engines().await.into_iter().filter_map(Engine::new).collect(),
    })
}

impl Engine {
    fn new(engine: EngineStatus) -> Option<Self> {
        Some(Self {
            state: match engine.status.state {
                scheduler::State::Unloaded => return None,
                scheduler::State::Loading => "loading",
                scheduler::State::Ready => "ready",
                scheduler::State::Unloading => "unloading",
            },
            model: engine.model,
            device: engine.spec.runtime.device(),
            pid: engine.pid,
            running: engine.status.running,
            waiting: engine.status.waiting,
            context_length: engine.spec.context,
            threads: engine.spec.threads,
            memory_bytes: engine.memory,
        })
    }
}
