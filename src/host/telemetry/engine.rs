//! What is counted of one model on one device.

use std::time::Duration;

use prometheus::{Histogram, IntCounter};

use super::{recent::Recent, series::Series};
use crate::shared::job::{Completion, FinishReason, Tier};

/// Prefill on a CPU can take many minutes.
const SECONDS: &[f64] = &[
    0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 40.0,
    80.0, 160.0, 640.0, 2560.0,
];
const RATES: &[f64] =
    &[1.0, 2.0, 5.0, 10.0, 15.0, 20.0, 30.0, 50.0, 75.0, 100.0, 150.0, 200.0, 500.0, 1e3, 2e3, 5e3];
const TOKENS: &[f64] =
    &[1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0, 1e3, 2e3, 5e3, 1e4, 2e4, 5e4, 1e5];

/// Only a model that exists gets them, so labels are bounded.
pub(crate) struct EngineMetrics {
    pub recent: Recent,
    pub placements: IntCounter,
    pub fallbacks: IntCounter,
    pub load_time: Histogram,
    pub engine_failures: IntCounter,
    pub restarts: IntCounter,
    pub rejections: IntCounter,
    pub cancellations: IntCounter,
    pub failures: IntCounter,
    pub generation_tokens: IntCounter,
    pub queue_time: Histogram,
    pub time_to_first_token: Histogram,
    pub inter_token_latency: Histogram,
    stopped: IntCounter,
    cut: IntCounter,
    prompt_tokens: IntCounter,
    cache_queries: IntCounter,
    cache_hits: IntCounter,
    /// By [`Tier`].
    tier_hits: [IntCounter; 3],
    drafts: IntCounter,
    drafted_tokens: IntCounter,
    accepted_tokens: IntCounter,
    latency: Histogram,
    prefill_time: Histogram,
    decode_time: Histogram,
    time_per_output_token: Histogram,
    prefill_rate: Histogram,
    decode_rate: Histogram,
    request_prompt_tokens: Histogram,
    request_generation_tokens: Histogram,
}

impl EngineMetrics {
    #[rustfmt::skip]
    pub(super) fn new(series: &Series) -> Self {
        let seconds = |name, help| series.histogram(name, help, SECONDS);
        let successes = |reason| series.with("finished_reason", reason).counter("request_success_total", "Requests answered, by finish reason.");
        let hits = |tier| series.with("tier", tier).counter("prefix_cache_tier_hits_total", "Prompt tokens found cached, by tier.");
        Self {
            recent: Recent::default(),
            placements: series.counter("request_placements_total", "Requests placed here."),
            fallbacks: series.counter("request_fallbacks_total", "Requests placed elsewhere after a failure here."),
            load_time: seconds("engine_load_time_seconds", "From an engine's start until it is loaded."),
            engine_failures: series.counter("engine_failures_total", "Engines that died, or could not load."),
            restarts: series.counter("engine_restarts_total", "Engines started again after that."),
            tier_hits: ["cells", "memory", "disk"].map(hits),
            rejections: series.counter("admission_rejections_total", "Requests refused by a full queue."),
            cancellations: series.counter("request_cancellations_total", "Requests whose client left."),
            failures: series.counter("request_failures_total", "Requests whose engine failed."),
            stopped: successes("stop"),
            cut: successes("length"),
            prompt_tokens: series.counter("prompt_tokens_total", "Prompt tokens, cached ones included."),
            generation_tokens: series.counter("generation_tokens_total", "Tokens generated."),
            cache_queries: series.counter("prefix_cache_queries_total", "Prompt tokens looked up."),
            cache_hits: series.counter("prefix_cache_hits_total", "Prompt tokens found cached."),
            drafts: series.counter("spec_decode_num_drafts_total", "Drafts checked."),
            drafted_tokens: series.counter("spec_decode_num_draft_tokens_total", "Tokens in them."),
            accepted_tokens: series.counter("spec_decode_num_accepted_tokens_total", "Those that were right."),
            queue_time: seconds("request_queue_time_seconds", "From queueing to start, loading included."),
            time_to_first_token: seconds("time_to_first_token_seconds", "From arrival to first token."),
            inter_token_latency: seconds("inter_token_latency_seconds", "From each token to the next."),
            latency: seconds("e2e_request_latency_seconds", "From arrival to last token."),
            prefill_time: seconds("request_prefill_time_seconds", "From start to first token."),
            decode_time: seconds("request_decode_time_seconds", "From first token to last."),
            time_per_output_token: seconds("request_time_per_output_token_seconds", "Mean decode step."),
            prefill_rate: series.histogram("request_prefill_tokens_per_second", "Prefill rate, but not of a few tokens after a cached prompt.", RATES),
            decode_rate: series.histogram("request_decode_tokens_per_second", "Decode rate.", RATES),
            request_prompt_tokens: series.histogram("request_prompt_tokens", "Prompt length.", TOKENS),
            request_generation_tokens: series.histogram("request_generation_tokens", "Reply length.", TOKENS),
        }
    }

    pub(crate) fn record(&self, completion: &Completion, tier: Tier, latency: Duration) {
        if completion.reason == FinishReason::Length { &self.cut } else { &self.stopped }.inc();
        self.prompt_tokens.inc_by(completion.prompt_tokens as u64);
        self.cache_queries.inc_by(completion.prompt_tokens as u64);
        self.cache_hits.inc_by(completion.cached_tokens as u64);
        self.tier_hits[tier as usize].inc_by(completion.cached_tokens as u64);
        self.drafts.inc_by(completion.acceptance.drafts as u64);
        self.drafted_tokens.inc_by(completion.acceptance.drafted_tokens as u64);
        self.accepted_tokens.inc_by(completion.acceptance.accepted_tokens as u64);
        self.latency.observe(latency.as_secs_f64());
        self.prefill_time.observe(completion.prefill.as_secs_f64());
        if completion.has_telling_prefill() {
            self.prefill_rate.observe(completion.prefill_rate());
        }
        self.decode_time.observe(completion.decode.as_secs_f64());
        if completion.decode_steps() > 0 {
            self.decode_rate.observe(completion.decode_rate());
            self.time_per_output_token
                .observe(completion.decode.as_secs_f64() / completion.decode_steps() as f64);
        }
        self.request_prompt_tokens.observe(completion.prompt_tokens as f64);
        self.request_generation_tokens.observe(completion.generated_tokens as f64);
    }
}
