//! `POST /bench`.

use axum::{Json, extract::State};
use serde::Deserialize;
use utoipa::ToSchema;

use super::{
    App,
    body::{JsonBody, Undeclared, refuse_undeclared, within},
    error::ApiError,
    target::{Need, Target},
};
use crate::{
    bench::{self, BenchReport, Cell},
    device::Choice,
};

const MAX_RUNS: usize = 100;

#[derive(Deserialize, ToSchema)]
pub(super) struct BenchRequest {
    /// May be left out if the server was started with one model.
    model: Option<String>,
    /// As a chat's `compute`. The default is the model's setting, or the server's.
    device: Option<String>,
    /// The layers that accelerators get; -1 is all. Also read as `ngl`.
    #[serde(alias = "ngl")]
    n_gpu_layers: Option<i32>,
    #[schema(default = "cell")]
    cell_id: Option<String>,
    /// The length of a prompt of random tokens.
    #[schema(default = 512, minimum = 1)]
    n_prompt: Option<usize>,
    #[schema(default = 128, minimum = 1)]
    n_gen: Option<usize>,
    #[schema(default = 1, maximum = 100)]
    warmup: Option<usize>,
    #[schema(default = 5, minimum = 1, maximum = 100)]
    repetitions: Option<usize>,
    #[schema(default = 0, minimum = 0, maximum = 2)]
    temperature: Option<f32>,
    #[schema(default = 42)]
    seed: Option<u64>,
    #[serde(flatten)]
    #[schema(ignore)]
    undeclared: Undeclared,
}

/// Measure one benchmark cell
///
/// No run reuses the cache or ends early. Other traffic is served meanwhile, and lowers the figures.
#[utoipa::path(post, path = "/bench", operation_id = "run_bench", tag = "Operations", request_body = BenchRequest, responses(
    (status = 200, description = "The report", body = BenchReport),
    (status = "default", description = "An error", body = ApiError),
))]
pub(super) async fn run(
    State(app): State<App>,
    JsonBody(request): JsonBody<BenchRequest>,
) -> Result<Json<BenchReport>, ApiError> {
    refuse_undeclared(&request.undeclared, "", |_, _| false)?;
    let tokens = 1..=u32::MAX as usize / 2;
    let cell = Cell {
        id: request.cell_id.unwrap_or_else(|| "cell".into()),
        n_prompt: within("n_prompt", request.n_prompt, tokens.clone(), 512)?,
        n_gen: within("n_gen", request.n_gen, tokens, 128)?,
        warmup: within("warmup", request.warmup, 0..=MAX_RUNS, 1)?,
        repetitions: within("repetitions", request.repetitions, 1..=MAX_RUNS, 5)?,
        temperature: within("temperature", request.temperature, 0.0..=2.0, 0.0)?,
        seed: request.seed.unwrap_or(42),
    };
    let choice = Choice { ngl: request.n_gpu_layers, ..Choice::default() };
    let target = Target {
        model: request.model,
        compute: ("device", request.device),
        choice,
        nctx: None,
        cache_salt: String::new(),
    };
    let (_, plan) = app.plan(target, Need::Text).await?;
    let (needed, context) = (cell.n_prompt + cell.n_gen, plan.model.info.context);
    if needed > context {
        let complaint = format!("and `n_gen` come to {needed} tokens, and the context is {context}");
        return Err(ApiError::invalid("n_prompt", complaint).coded("context_length_exceeded"));
    }
    Ok(Json(bench::run(&app.pool, &plan, &cell).await?))
}
