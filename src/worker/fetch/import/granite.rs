//! Dense Granite: Llama with four scale factors. Granite 4's class also covers Mamba layers and
//! experts; a checkpoint with neither is the same model, with gate and up fused into one tensor.

use super::{
    ModelConfig, conversion::Placements, decoder::Architecture, error::cannot_import, gguf::Value, llama,
    weights::Rows,
};
use crate::shared::store::StoreError;

const SCALES: [(&str, &str); 4] = [
    ("attention_multiplier", "attention.scale"),
    ("embedding_multiplier", "embedding_scale"),
    ("residual_multiplier", "residual_scale"),
    ("logits_scaling", "logit_scale"),
];

pub(super) fn describe(config: &ModelConfig) -> Result<Architecture, StoreError> {
    let rest = &config.rest;
    if rest["architectures"][0] == "GraniteMoeHybridForCausalLM" {
        if !rest["layer_types"]
            .as_array()
            .is_some_and(|layers| layers.iter().all(|layer| layer == "attention"))
        {
            return Err(cannot_import("a Granite model with Mamba layers"));
        }
        if rest["num_local_experts"].as_u64().is_some_and(|experts| experts > 0) {
            return Err(cannot_import("a Granite model with experts"));
        }
        if rest["position_embedding_type"] != "rope" {
            return Err(cannot_import("a Granite model without rotary positions"));
        }
    }
    let scale =
        |(setting, key): (&str, &str)| (key.into(), Value::F32(rest[setting].as_f64().unwrap_or(1.0) as f32));
    Ok(Architecture { name: "granite", parameters: SCALES.map(scale).into(), place })
}

fn place(config: &ModelConfig, name: &str) -> Option<Placements> {
    match llama::in_layer(name) {
        Some((layer, "shared_mlp.input_linear.weight")) => Some(vec![
            (format!("blk.{layer}.ffn_gate.weight"), Rows::FirstHalf),
            (format!("blk.{layer}.ffn_up.weight"), Rows::SecondHalf),
        ]),
        Some((layer, "shared_mlp.output_linear.weight")) => {
            Some(vec![(format!("blk.{layer}.ffn_down.weight"), Rows::All)])
        }
        _ => llama::place(config, name),
    }
}
