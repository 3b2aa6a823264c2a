//! What several cells come to: where to prefill, where to decode, and what makes the comparison unfair.

use std::collections::BTreeSet;

use serde::Serialize;
use utoipa::ToSchema;

use super::BenchReport;

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct BenchSummary {
    pub recommendation: Recommendation,
    pub warnings: Vec<String>,
}

/// The fastest of the cells that have the first one's prompt length, depth and concurrency.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Recommendation {
    pub prefill: Option<Winner>,
    pub decode: Option<Winner>,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Winner {
    pub cell_id: String,
    pub model: String,
    pub device: String,
    /// The threads that this phase ran on.
    pub n_threads: usize,
    /// Its median.
    pub tps: f64,
}

impl BenchSummary {
    pub(crate) fn of(reports: &[BenchReport]) -> Self {
        let shape =
            |BenchReport { params, .. }: &BenchReport| (params.n_prompt, params.n_depth, params.concurrency);
        let alike = || reports.iter().filter(|report| shape(report) == shape(&reports[0]));
        let fastest = |rate: fn(&BenchReport) -> f64, threads: fn(&BenchReport) -> usize| {
            let best = alike()
                .filter(|report| rate(report) > 0.0)
                .max_by(|one, other| rate(one).total_cmp(&rate(other)))?;
            Some(Winner {
                cell_id: best.subject.cell_id.clone(),
                model: best.model.clone(),
                device: best.subject.device.clone(),
                n_threads: threads(best),
                tps: rate(best),
            })
        };
        let kinds = BTreeSet::from_iter(reports.iter().map(|report| report.quantisation.as_str()));
        let unfair = (kinds.len() > 1).then(|| {
            let kinds = Vec::from_iter(kinds).join(", ");
            format!("the cells differ in quantisation ({kinds}), so they compare files as well as devices")
        });
        Self {
            recommendation: Recommendation {
                prefill: fastest(
                    |report| report.agg.prefill_tps.median,
                    |report| report.params.n_threads_batch,
                ),
                decode: fastest(|report| report.agg.decode_tps.median, |report| report.params.n_threads),
            },
            warnings: Vec::from_iter(unfair),
        }
    }
}
