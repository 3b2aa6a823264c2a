//! `GET /v1/engines`.

use axum::{Json, extract::State};
use serde::Serialize;
use utoipa::ToSchema;

use crate::host::{api::app::App, scheduler, supervisor::EngineStatus};

#[derive(Serialize, ToSchema)]
pub(crate) struct EngineList {
    #[schema(example = "list")]
    object: &'static str,
    data: Vec<Engine>,
    /// The requests that wait, those for an engine with no process included.
    queued: usize,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Engine {
    model: String,
    device: String,
    /// Its ggml devices besides the CPU.
    accelerators: Vec<String>,
    /// The layers that they get; -1 is all.
    ngl: i32,
    /// Null until its process has started.
    pid: Option<u32>,
    /// `loading`, `ready` or `unloading`.
    state: &'static str,
    is_pinned: bool,
    running: usize,
    waiting: usize,
    context_length: usize,
    threads: usize,
    /// Those of them that compute a step of one token.
    decode_threads: usize,
    /// The most tokens in a step. Null but for a text model on the CPU.
    batch: Option<usize>,
    /// Our CPU kernels that it uses, such as `matmul q4_0 avx2`. ggml computes the rest.
    kernels: Vec<String>,
    /// What it counts for in the memory budget.
    memory_bytes: u64,
    /// The part of that which is for prompts that have left its context.
    cache_memory_bytes: u64,
    /// The kind of its draft model, such as `draft-simple`, if it has one.
    draft_type: Option<&'static str>,
    /// What placement expects of it, in tokens a second. Null where there is no choice of device.
    prefill_rate: Option<f64>,
    decode_rate: Option<f64>,
    /// The operations that its accelerators leave to the CPU.
    cpu_fallbacks: Vec<String>,
}

/// The engines that have a process
#[utoipa::path(get, path = "/v1/engines", operation_id = "list_engines", tag = "Operations", responses(
    (status = 200, description = "The engines", body = EngineList),
))]
pub(crate) async fn list(State(app): State<App>) -> Json<EngineList> {
    let engines = app.service.supervisor.engines().await;
    Json(EngineList {
        object: "list",
        queued: engines.iter().map(|engine| engine.status.waiting).sum(),
        data: engines.into_iter().filter_map(Engine::new).collect(),
    })
}

impl Engine {
    pub(super) fn new(engine: EngineStatus) -> Option<Self> {
        let decode_threads = engine.decode_threads();
        Some(Self {
            state: match engine.status.state {
                scheduler::State::Unloaded => return None,
                scheduler::State::Loading => "loading",
                scheduler::State::Ready => "ready",
                scheduler::State::Unloading => "unloading",
            },
            is_pinned: engine.is_pinned,
            model: engine.model,
            device: engine.device,
            accelerators: engine.spec.lane.names(),
            ngl: engine.spec.lane.ngl(),
            pid: engine.pid,
            running: engine.status.running,
            waiting: engine.status.waiting,
            context_length: engine.spec.context,
            threads: engine.spec.threads,
            decode_threads,
            batch: engine.setup.tuning.map(|tuning| tuning.batch),
            kernels: engine.setup.kernels,
            memory_bytes: engine.memory,
            cache_memory_bytes: engine.spec.cache_memory,
            draft_type: engine.spec.draft_model.map(|draft| draft.kind.name()),
            prefill_rate: engine.costs.map(|costs| costs.token.recip()),
            decode_rate: engine.costs.map(|costs| costs.step.recip()),
            cpu_fallbacks: engine.check.map(|check| check.fallbacks).unwrap_or_default(),
        })
    }
}
