//! Measures one benchmark cell: a model, a device and a shape of request.

mod report;

use std::time::Instant;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

pub(crate) use self::report::BenchReport;
use crate::{
    pool::{Placement, Plan, Pool, PoolError},
    protocol::{Completion, Job, Purpose, Runtime, Sampling, Token},
};

/// Its prompt and output together fit the model's context, and no count is 0 but `warmup`.
#[derive(Debug, Clone)]
pub(crate) struct Cell {
    pub id: String,
    pub n_prompt: usize,
    pub n_gen: usize,
    pub warmup: usize,
    pub repetitions: usize,
    pub temperature: f32,
    pub seed: u64,
}

pub(crate) async fn run(pool: &Pool, plan: &Plan, cell: &Cell) -> Result<BenchReport, PoolError> {
    let (placement, completions) = measure(pool, plan, cell).await?;
    let qairt_version = match plan.model.file.runtime() {
        Runtime::Qairt => pool.qairt_version().await,
        Runtime::LlamaCpp => None,
    };
    Ok(BenchReport::new(cell, &plan.model, placement, pool.cpu.threads, qairt_version, &completions))
}

/// Runs the cell through the scheduler. Every run prefills its whole prompt, generates every token,
/// and goes where the first did.
pub(crate) async fn measure(
    pool: &Pool,
    plan: &Plan,
    cell: &Cell,
) -> Result<(Placement, Vec<Completion>), PoolError> {
    let model = &plan.model;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(cell.seed);
    let tokens = std::iter::repeat_with(|| random.random_range(0..model.info.vocabulary_size));
    let prompt: Vec<Token> = model.info.bos.into_iter().chain(tokens).take(cell.n_prompt).collect();
    let job = Job {
        sampling: Sampling { temperature: cell.temperature, seed: Some(cell.seed), ..Sampling::default() },

        ignore_eos: true,
        purpose: Purpose::Probe,
        ..Job::new(prompt, cell.n_gen)
    };
    let mut first = pool.submit(plan, job.clone(), Instant::now()).await?;
    let mut completions = vec![first.finish().await?.1.completion];
    let plan = plan.pinned(first.placement().route);
    for _ in 1..cell.warmup + cell.repetitions {
        completions.push(pool.submit(&plan, job.clone(), Instant::now()).await?.finish().await?.1.completion);
    }
    Ok((first.placement().clone(), completions.split_off(cell.warmup)))
}
