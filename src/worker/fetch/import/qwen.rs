//! Qwen2 and Qwen3: Llama's layers, with the rows of queries and keys left in Transformers' order. Qwen2 adds
//! biases to them, and Qwen3 norms.

use super::{
    ModelConfig, conversion::Placements, decoder::Architecture, error::cannot_import, llama, weights::Rows,
};
use crate::shared::store::StoreError;

pub(super) fn describe(config: &ModelConfig) -> Result<Architecture, StoreError> {
    if config.rest["use_sliding_window"] == true {
        return Err(cannot_import("a Qwen model with a sliding window"));
    }
    let name = if config.rest["architectures"][0] == "Qwen2ForCausalLM" { "qwen2" } else { "qwen3" };
    Ok(Architecture { name, parameters: Vec::new(), place })
}

pub(super) fn place(config: &ModelConfig, name: &str) -> Option<Placements> {
    let targets = match llama::in_layer(name) {
        Some((layer, "self_attn.q_norm.weight")) => vec![format!("blk.{layer}.attn_q_norm.weight")],
        Some((layer, "self_attn.k_norm.weight")) => vec![format!("blk.{layer}.attn_k_norm.weight")],
        _ => llama::place(config, name)?.into_iter().map(|(target, _)| target).collect(),
    };
    Some(targets.into_iter().map(|target| (target, Rows::All)).collect())
}
