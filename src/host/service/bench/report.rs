//! A cell's report: geniex-bench's JSON schema, and more keys.

use serde::Serialize;
use utoipa::ToSchema;

use super::{cell::Cell, run::BenchRun};
use crate::{
    host::{
        registry::{Model, Plan},
        service::core::Service,
        supervisor::{EngineStatus, Placement},
    },
    shared::device::Runtime,
};

/// A geniex-bench report.
#[derive(Debug, Serialize, ToSchema)]
pub struct BenchReport {
    #[schema(example = "4")]
    schema_version: &'static str,
    #[serde(flatten)]
    pub(crate) subject: Subject,
    pub(crate) model_size_bytes: u64,
    qairt_version: Option<String>,
    llama_cpp_version: String,
    pub(crate) params: BenchParams,
    pub(crate) runs: Vec<BenchRun>,
    pub(crate) agg: BenchAggregates,
    /// In Unix seconds.
    created: u64,
    pub(crate) model: String,
    pub(crate) quantisation: String,
    /// Null where the weights are in a device's own memory.
    pub(crate) memory: Option<MemoryUse>,
    pub(crate) warnings: Vec<String>,
}

/// What was measured, and where.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Subject {
    pub cell_id: String,
    pub plugin: &'static str,
    pub device: String,
    /// The accelerators, if there are any.
    pub device_id: Option<String>,
    model_path: String,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct BenchParams {
    warmup: usize,
    repetitions: usize,
    pub n_prompt: usize,
    pub n_gen: usize,
    temperature: f64,
    seed: u64,
    n_ctx: usize,
    /// The threads that decoded. As in llama.cpp, `n_threads_batch` has those that prefilled.
    pub n_threads: usize,
    pub n_threads_batch: usize,
    pub n_gpu_layers: i32,
    pub n_depth: usize,
    pub concurrency: usize,
    #[serde(flatten)]
    #[schema(value_type = BenchSpeculation)]
    speculation: Option<BenchSpeculation>,
}

#[derive(Debug, Serialize, ToSchema)]
struct BenchSpeculation {
    #[schema(required = false)]
    spec_type: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    draft_model: Option<String>,
    #[schema(required = false)]
    draft_tokens: usize,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct BenchAggregates {
    pub ttft_ms: Spread,
    pub prefill_tps: Spread,
    pub decode_tps: Spread,
    pub gen_tokens: Median,
    prompt_tokens: Median,
    pub media_ms: Median,
    pub padded_prefill_tps: Option<Spread>,
    pub prefill_joules_per_token: Option<Spread>,
    pub decode_joules_per_token: Option<Spread>,
}

/// How near decoding comes to the speed of memory, which is its limit.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct MemoryUse {
    /// The GB/s at which all cores together were measured to read.
    pub bandwidth_gbps: f64,
    /// The weights that the median decode rate reads, as a share of that. Null with speculation.
    pub decode_share: Option<f64>,
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub(crate) struct Spread {
    pub median: f64,
    min: f64,
    max: f64,
    mean: f64,
    /// Of the sample; 0 for one run.
    pub stdev: f64,
}

#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Median {
    pub median: f64,
}

impl BenchReport {
    /// `engine` is the one that decoded.
    pub(super) async fn new(
        service: &Service,
        plan: &Plan,
        cell: &Cell,
        (placement, engine): (Placement, &EngineStatus),
        bandwidth: Option<f64>,
        runs: Vec<BenchRun>,
    ) -> Self {
        let Model { file, info, .. } = &*plan.model;
        let agg = BenchAggregates::of(&runs);
        let steps = agg.decode_tps.median / cell.concurrency as f64;
        // A step of several tokens takes all threads. With speculation, the steps without a draft count.
        let steps_have_one_token = cell.concurrency == 1;
        let throttled = runs.iter().filter(|run| run.throttled).count();
        let throttled =
            (throttled > 0).then(|| format!("{throttled} of {} runs were throttled by heat", runs.len()));
        Self {
            schema_version: "4",
            subject: Subject::new(cell, &plan.model, &placement),
            model_size_bytes: file.size,
            qairt_version: if file.runtime() == Runtime::Qairt {
                service.registry.lanes.discovery.genie().await.version.clone()
            } else {
                None
            },
            llama_cpp_version: info.llama_cpp_version.clone(),
            params: BenchParams {
                warmup: cell.warmup,
                repetitions: cell.repetitions,
                n_prompt: runs[0].prompt_tokens / cell.concurrency,
                n_gen: cell.n_gen,
                temperature: (f64::from(cell.temperature) * 1e6).round() / 1e6,
                seed: cell.seed,
                n_ctx: info.context,
                n_threads: if steps_have_one_token { engine.decode_threads() } else { engine.spec.threads },
                n_threads_batch: engine.spec.threads,
                n_gpu_layers: placement.lane.ngl(),
                n_depth: cell.depth,
                concurrency: cell.concurrency,
                speculation: plan.speculation.as_ref().map(|speculation| BenchSpeculation {
                    spec_type: speculation.sources.to_string(),
                    draft_model: cell.speculation.draft_model.clone(),
                    draft_tokens: speculation.draft_tokens,
                }),
            },
            created: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            model: file.id.clone(),
            // Nothing in a bundle names its own.
            quantisation: info
                .quantisation
                .clone()
                .unwrap_or_else(|| file.id.rsplit_once(':').map_or("QAIRT", |(_, quant)| quant).into()),
            memory: bandwidth.map(|bandwidth| MemoryUse {
                bandwidth_gbps: bandwidth / 1e9,
                decode_share: plan.speculation.is_none().then(|| steps * info.step_bytes as f64 / bandwidth),
            }),
            warnings: placement.warnings.into_iter().chain(throttled).collect(),
            runs,
            agg,
        }
    }
}

impl Subject {
    pub(crate) fn new(cell: &Cell, model: &Model, placement: &Placement) -> Self {
        Self {
            cell_id: cell.id.clone(),
            plugin: model.file.runtime().name(),
            device: placement.device.clone(),
            device_id: (!placement.lane.is_cpu()).then(|| placement.lane.names().join(",")),
            model_path: model.file.path.display().to_string(),
        }
    }
}

impl BenchAggregates {
    fn of(runs: &[BenchRun]) -> Self {
        let spread = |figure: fn(&BenchRun) -> f64| Spread::of(runs.iter().map(figure).collect());
        let median = |figure| Median { median: spread(figure).median };
        let if_all = |figure: fn(&BenchRun) -> Option<f64>| {
            runs.iter().map(figure).collect::<Option<_>>().map(Spread::of)
        };
        Self {
            ttft_ms: spread(|run| run.ttft_us as f64 / 1e3),
            prefill_tps: spread(|run| run.prefill_tps),
            decode_tps: spread(|run| run.decode_tps),
            gen_tokens: median(|run| run.gen_tokens as f64),
            prompt_tokens: median(|run| run.prompt_tokens as f64),
            media_ms: median(|run| run.media_us as f64 / 1e3),
            padded_prefill_tps: if_all(|run| run.padded_prefill_tps),
            prefill_joules_per_token: if_all(|run| run.prefill_joules_per_token),
            decode_joules_per_token: if_all(|run| run.decode_joules_per_token),
        }
    }
}

impl Spread {
    /// There must be a value.
    fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let count = values.len();
        let mean = values.iter().sum::<f64>() / count as f64;
        let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
        Self {
            median: values[(count - 1) / 2].midpoint(values[count / 2]),
            min: values[0],
            max: values[count - 1],
            mean,
            stdev: (squares / (count - 1).max(1) as f64).sqrt(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_pair_and_the_deviation_is_the_samples() {
        let expected = Spread { median: 2.0, min: 1.0, max: 7.0, mean: 3.0, stdev: 8_f64.sqrt() };
        assert_eq!(Spread::of(vec![7.0, 1.0, 3.0, 1.0]), expected);
    }

    #[test]
    fn one_run_has_no_deviation() {
        assert_eq!(Spread::of(vec![5.0]), Spread { median: 5.0, min: 5.0, max: 5.0, mean: 5.0, stdev: 0.0 });
    }
}
