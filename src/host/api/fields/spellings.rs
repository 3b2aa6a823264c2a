//! What other servers' fields mean here: llama-server's, vLLM's, Ollama's, LM Studio's and OpenRouter's.

use serde_json::{Value, json};

use crate::host::api::body::Undeclared;

/// Each of our names, and the others that it has. Where a request has several, the first counts.
const SPELLINGS: [(&str, &[&str]); 7] = [
    ("max_tokens", &["max_output_tokens", "n_predict", "num_predict", "max_new_tokens"]),
    ("repetition_penalty", &["repeat_penalty"]),
    ("repeat_last_n", &["repetition_penalty_range"]),
    ("stop", &["stop_sequences"]),
    ("seed", &["random_seed"]),
    ("nctx", &["num_ctx", "context_length"]),
    ("spec_draft_model", &["draft_model"]),
];

/// Gives each field our name for it.
pub(super) fn respell(fields: &mut Undeclared) {
    for (ours, others) in SPELLINGS {
        for value in Vec::from_iter(others.iter().filter_map(|other| fields.remove(*other))) {
            fields.entry(ours.into()).or_insert(value);
        }
    }
}

/// Whether a caller's code would rely on a field that is not implemented, so that it cannot be ignored.
pub(super) fn is_relied_on(name: &str) -> bool {
    let constraints =
        ["grammar_path", "grammar_triggers", "structural_tag", "allowed_token_ids", "bad_words"];
    // A chat reads these itself, so they are left over only on a route that has no formats.
    let formats = ["response_format", "grammar", "json_schema", "structured_outputs"];
    let others = ["audio", "conversation", "prompt_embeds"];
    constraints.contains(&name)
        || formats.contains(&name)
        || name.starts_with("guided_")
        || others.contains(&name)
}

/// Whether a field that is not implemented leaves the answer as it would be without it.
pub(super) fn is_harmless(name: &str, value: &Value) -> bool {
    let number = value.as_f64();
    match name {
        // They label a request, or say how to route or bill it.
        "user" | "safety_identifier" | "metadata" | "store" | "service_tier" | "request_id"
        | "session_id" | "provider" | "route" | "usage" | "priority" => true,
        // They ask for speed alone. A route that can use a prediction has read it already.
        "prompt_cache_key"
        | "prompt_cache_retention"
        | "prompt_cache_options"
        | "cache_control"
        | "prediction"
        | "keep_alive"
        | "ttl"
        | "id_slot"
        | "n_keep"
        | "num_keep"
        | "n_cache_reuse" => true,
        // With these values, they ask for what is done anyway.
        "cache_prompt" | "skip_special_tokens" | "spaces_between_special_tokens" | "include_reasoning" => {
            value == true
        }
        "timings_per_token"
        | "return_progress"
        | "return_tokens"
        | "return_token_ids"
        | "use_beam_search"
        | "include_stop_str_in_output"
        | "grammar_lazy"
        | "post_sampling_probs"
        | "echo" => value == false,
        "n_probs" | "min_keep" | "n_indent" => number == Some(0.0),
        "tfs_z" | "length_penalty" | "best_of" => number == Some(1.0),
        "modalities" => *value == json!(["text"]),
        "verbosity" => value == "medium",
        _ => false,
    }
}
