//! A cell's report, in geniex-bench's JSON schema.

use serde::Serialize;
use utoipa::ToSchema;

use super::Cell;
use crate::{
    pool::{Model, Placement},
    protocol::Completion,
};

/// A geniex-bench report.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct BenchReport {
    #[schema(example = "4")]
    schema_version: &'static str,
    cell_id: String,
    plugin: &'static str,
    device: String,
    /// The accelerators, if there are any.
    device_id: Option<String>,
    model_path: String,
    model_size_bytes: u64,
    qairt_version: Option<String>,
    llama_cpp_version: String,
    params: BenchParams,
    runs: Vec<BenchRun>,
    agg: BenchAggregates,
}

#[derive(Debug, Serialize, ToSchema)]
struct BenchParams {
    warmup: usize,
    repetitions: usize,
    n_prompt: usize,
    n_gen: usize,
    temperature: f32,
    seed: u64,
    n_ctx: usize,
    n_threads: usize,
    n_gpu_layers: i32,
}

#[derive(Debug, Serialize, ToSchema)]
struct BenchRun {
    run_idx: usize,
    /// From the start of prefill to the first token.
    ttft_us: u64,
    media_us: u64,
    prompt_time_us: u64,
    /// From the first token to the last.
    decode_time_us: u64,
    prompt_tokens: usize,
    gen_tokens: usize,
    prefill_tps: f64,
    /// The tokens after the first, over the decode time.
    decode_tps: f64,
    stop_reason: &'static str,
}

#[derive(Debug, Serialize, ToSchema)]
struct BenchAggregates {
    ttft_ms: Spread,
    prefill_tps: Spread,
    decode_tps: Spread,
    gen_tokens: Median,
    prompt_tokens: Median,
    media_ms: Median,
}

#[derive(Debug, PartialEq, Serialize, ToSchema)]
struct Spread {
    median: f64,
    min: f64,
    max: f64,
    mean: f64,
    /// Of the sample; 0 for one run.
    stdev: f64,
}

#[derive(Debug, Serialize, ToSchema)]
struct Median {
    median: f64,
}

impl BenchReport {
    pub(super) fn new(
        cell: &Cell,
        model: &Model,
        placement: Placement,
        threads: usize,
        qairt_version: Option<String>,
        completions: &[Completion],
    ) -> Self {
        let runs: Vec<_> =
            completions.iter().enumerate().map(|(index, run)| BenchRun::new(index, run)).collect();
        let spread = |figure: fn(&BenchRun) -> f64| Spread::of(runs.iter().map(figure).collect());
        let median = |figure| Median { median: spread(figure).median };
        Self {
            schema_version: "4",
            cell_id: cell.id.clone(),
            plugin: model.file.runtime().name(),
            device: placement.device,
            device_id: (!placement.lane.is_cpu()).then(|| placement.lane.names().join(",")),
            model_path: model.file.path.display().to_string(),
            model_size_bytes: model.file.size,
            qairt_version,
            llama_cpp_version: model.info.llama_cpp_version.clone(),
            params: BenchParams {
                warmup: cell.warmup,
                repetitions: cell.repetitions,
                n_prompt: cell.n_prompt,
                n_gen: cell.n_gen,
                temperature: cell.temperature,
                seed: cell.seed,
                n_ctx: model.info.context,
                n_threads: threads,
                n_gpu_layers: placement.lane.ngl(),
            },
            agg: BenchAggregates {
                ttft_ms: spread(|run| run.ttft_us as f64 / 1e3),
                prefill_tps: spread(|run| run.prefill_tps),
                decode_tps: spread(|run| run.decode_tps),
                gen_tokens: median(|run| run.gen_tokens as f64),
                prompt_tokens: median(|run| run.prompt_tokens as f64),
                media_ms: median(|run| run.media_us as f64 / 1e3),
            },
            runs,
        }
    }
}

impl BenchRun {
    fn new(run_idx: usize, completion: &Completion) -> Self {
        let prefill_us = completion.prefill.as_micros() as u64;
        Self {
            run_idx,
            ttft_us: prefill_us,
            media_us: 0,
            prompt_time_us: prefill_us,
            decode_time_us: completion.decode.as_micros() as u64,
            prompt_tokens: completion.prefilled_tokens(),
            gen_tokens: completion.generated_tokens,
            prefill_tps: completion.prefill_rate(),
            decode_tps: completion.decode_rate(),
            stop_reason: completion.reason.as_str(),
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
