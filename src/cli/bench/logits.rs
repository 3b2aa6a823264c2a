//! `--logits`: the model's raw output for a cell's prompt, in geniex-bench's `logits-1` schema.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::{
    bench::{Cell, Subject},
    pool::{Plan, Pool},
    protocol::{Job, Readout, Token, Wants},
};

#[derive(Serialize)]
pub(super) struct LogitsReport {
    schema_version: &'static str,
    #[serde(flatten)]
    pub subject: Subject,
    pub n_gpu_layers: i32,
    n_prompt: usize,
    all_positions: bool,
    pub n_rows: usize,
    pub vocab_size: usize,
    pub top_n: usize,
    pub truncated_to_top_n: bool,
    rows: Vec<Vec<(Token, f32)>>,
}

impl LogitsReport {
    /// A `top_n` of 0 is all.
    pub(super) async fn read(
        pool: &Pool,
        plan: &Plan,
        cell: &Cell,
        top_n: usize,
        all_positions: bool,
    ) -> Result<Self> {
        let (job, vocab_size) =
            (cell.jobs(pool, plan).await?.remove(0), plan.model.info.vocabulary_size as usize);
        ensure!(job.media.spans.is_empty(), "--logits takes no images or sounds");
        let (n_prompt, top_n) = (job.prompt.len(), top_n.min(vocab_size));
        let job =
            Job { wants: Wants::Logits { top: top_n, of_prompt: all_positions }, ..Job::new(job.prompt, 1) };
        let mut ticket = pool.submit(plan, job, Instant::now()).await?;
        let rows = Vec::from_iter(ticket.finish().await?.0.into_iter().filter_map(|readout| match readout {
            Readout::Logits { tokens, logits } if tokens.is_empty() => Some((0..).zip(logits).collect()),
            Readout::Logits { tokens, logits } => Some(tokens.into_iter().zip(logits).collect()),
            _ => None,
        }));
        Ok(Self {
            schema_version: "logits-1",
            subject: Subject::new(cell, &plan.model, ticket.placement()),
            n_gpu_layers: ticket.placement().lane.ngl(),
            n_prompt,
            all_positions,
            n_rows: rows.len(),
            vocab_size,
            top_n,
            truncated_to_top_n: (1..vocab_size).contains(&top_n),
            rows,
        })
    }
}
