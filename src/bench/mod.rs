//! Measures one benchmark cell: a model, a device and a shape of request.

mod report;

use std::time::Instant;

use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};

pub(crate) use self::report::BenchReport;
use crate::{
    pool::{Model, Pool, PoolError},
    protocol::{Job, Purpose, Runtime, Sampling, Token},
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

/// Runs the cell through the scheduler. Every run prefills its whole prompt and generates every token.
pub(crate) async fn run(pool: &Pool, model: &Model, cell: &Cell) -> Result<BenchReport, PoolError> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(cell.seed);
    let tokens = std::iter::repeat_with(|| random.random_range(0..model.info.vocabulary_size));
    let prompt: Vec<Token> = model.info.bos.into_iter().chain(tokens).take(cell.n_prompt).collect();
    let job = Job {
        prompt,
        max_tokens: cell.n_gen,
        sampling: Sampling { temperature: cell.temperature, seed: Some(cell.seed), ..Sampling::default() },
        stop: Vec::new(),
        ignore_eos: true,
        purpose: Purpose::Probe,
    };
    let mut completions = Vec::new();
    for _ in 0..cell.warmup + cell.repetitions {
        let (_, outcome) = pool.submit(model, job.clone(), Instant::now()).await?.finish().await?;
        completions.push(outcome.completion);
    }
    let qairt_version = match model.file.runtime() {
        Runtime::Qairt => pool.devices().await.of(Runtime::Qairt).version.clone(),
        Runtime::LlamaCpp => None,
    };
    Ok(BenchReport::new(cell, model, pool.cpu.threads, qairt_version, &completions[cell.warmup..]))
}
