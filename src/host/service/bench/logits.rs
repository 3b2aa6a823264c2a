//! The model's raw output for a cell's prompt, in geniex-bench's `logits-1` schema.

use std::time::Instant;

use serde::Serialize;

use super::{cell::Cell, report::Subject};
use crate::{
    host::{
        error::{Error, RefusalKind},
        service::core::Service,
    },
    shared::job::{Scope, Token},
};

#[derive(Serialize)]
pub(crate) struct LogitsReport {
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

impl Service {
    /// A `top_n` of 0 is all.
    pub(crate) async fn bench_logits(
        &self,
        cell: &Cell,
        top_n: usize,
        all_positions: bool,
    ) -> Result<LogitsReport, Error> {
        let plan = self.plan_cell(cell).await?;
        let job = self.cell_jobs(cell, &plan).await?.remove(0);
        if !job.media.spans.is_empty() {
            return Err(RefusalKind::Unsupported.worded("logits", "--logits takes no images or sounds"));
        }
        let n_prompt = job.prompt.len();
        let logits = self
            .read_logits(&plan, job.prompt, top_n, all_positions, Scope::default(), Instant::now())
            .await?;
        let pair_up = |(tokens, logits): (Vec<Token>, Vec<f32>)| {
            if tokens.is_empty() {
                (0..).zip(logits).collect()
            } else {
                tokens.into_iter().zip(logits).collect()
            }
        };
        Ok(LogitsReport {
            schema_version: "logits-1",
            subject: Subject::new(cell, &plan.model, &logits.placement),
            n_gpu_layers: logits.placement.lane.ngl(),
            n_prompt,
            all_positions,
            n_rows: logits.rows.len(),
            vocab_size: logits.vocabulary_size,
            top_n: logits.top_n,
            truncated_to_top_n: (1..logits.vocabulary_size).contains(&logits.top_n),
            rows: logits.rows.into_iter().map(pair_up).collect(),
        })
    }
}
