//! Benchmarks, for both the command line and the route. Every run goes through the scheduler.

mod cell;
mod report;
mod run;
mod summary;
mod sweep;

use std::time::{Duration, Instant};

use serde::Serialize;

pub(crate) use self::{
    cell::{Cell, Input, MAX_RUNS, MAX_TOKENS},
    report::{BenchReport, Spread, Subject},
    run::BenchRun,
    summary::BenchSummary,
    sweep::Sweep,
};
use crate::{
    pool::{Placement, Plan, Pool, PoolError},
    protocol::Job,
    store::Reports,
};

const HEAT_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BenchError {
    #[error(transparent)]
    Pool(#[from] PoolError),
    #[error("`{param}` {complaint}")]
    Invalid { param: &'static str, complaint: String },
    #[error("`model` is an embedding model, which does not generate text")]
    Embeds,
    #[error(
        "`n_prompt`, `n_gen` and `n_depth` come to {needed} tokens in a run, and the context is {context}"
    )]
    TooLong { needed: usize, context: usize },
}

/// What a cell is at.
#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Activity {
    Cooling {
        temperature_c: Option<f64>,
    },
    /// Counted from 1, warm-ups included.
    Run {
        run: usize,
        runs: usize,
    },
}

/// Measures a cell, and stores its report.
pub(crate) async fn run(
    pool: &Pool,
    plan: &Plan,
    cell: &Cell,
    jobs: &[Job],
    tell: impl FnMut(Activity),
) -> Result<BenchReport, PoolError> {
    let (placement, runs) = measure(pool, plan, cell, jobs, tell).await?;
    let engine = pool.engines().await.swap_remove(placement.route.decode);
    let bandwidth = if engine.spec.reads_host_memory() { pool.hold().await?.bandwidth().await } else { None };
    let mut report = BenchReport::new(pool, plan, cell, (placement, &engine), bandwidth, runs).await;
    if let Err(error) = Reports::new(&pool.config.data_dir).add(&report) {
        report.warnings.push(format!("the report could not be stored: {error}"));
    }
    Ok(report)
}

/// Every run computes the whole of these jobs, and goes where the first did. Other requests are
/// served between two runs.
pub(crate) async fn measure(
    pool: &Pool,
    plan: &Plan,
    cell: &Cell,
    jobs: &[Job],
    mut tell: impl FnMut(Activity),
) -> Result<(Placement, Vec<BenchRun>), PoolError> {
    // Under a hold, no engine can be calibrated.
    pool.load(plan).await?;
    let (count, mut plan, mut first, mut runs) =
        (cell.warmup + cell.repetitions, plan.clone(), None, Vec::new());
    for index in 0..count {
        let cool_down_ms = cool_down(pool, cell.cool_down, &mut tell).await.as_millis() as u64;
        tell(Activity::Run { run: index + 1, runs: count });
        let (placement, run) = BenchRun::measure(pool, &plan, jobs).await?;
        plan = plan.pinned(first.get_or_insert(placement).route);
        runs.extend(index.checked_sub(cell.warmup).map(|run_idx| BenchRun { run_idx, cool_down_ms, ..run }));
    }
    Ok((first.expect("a cell has a run"), runs))
}

/// Gives the time that it waited.
async fn cool_down(pool: &Pool, limit: Duration, mut tell: impl FnMut(Activity)) -> Duration {
    let (began, mut waited) = (Instant::now(), Duration::ZERO);
    while waited < limit
        && let Some(heat) = Some(pool.sensors.heat().await).filter(|heat| heat.is_hot())
    {
        if waited.is_zero() {
            tell(Activity::Cooling { temperature_c: heat.hottest() });
        }
        tokio::time::sleep(HEAT_INTERVAL).await;
        waited = began.elapsed();
    }
    waited
}
