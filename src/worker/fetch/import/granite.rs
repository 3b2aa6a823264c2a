//! Granite: Llama with four scale factors, and in some of Granite 3 a mixture of experts. Granite 4's class
//! also covers Mamba layers and shared experts; a checkpoint with neither is the same model, with gate and up fused into one tensor.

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
            return Err(cannot_import("a Granite 4 model with experts"));
        }
        if rest["position_embedding_type"] != "rope" {
            return Err(cannot_import("a Granite model without rotary positions"));
        }
    }
    let scale =
        |(setting, key): (&str, &str)| (key.into(), Value::F32(rest[setting].as_f64().unwrap_or(1.0) as f32));
    let mut parameters = Vec::from(SCALES.map(scale));
    if rest["architectures"][0] != "GraniteMoeForCausalLM" {
        return Ok(Architecture { name: "granite", parameters, place });
    }
    for (setting, key) in
        [("num_local_experts", "expert_count"), ("num_experts_per_tok", "expert_used_count")]
    {
        let count =
            rest[setting].as_u64().ok_or_else(|| cannot_import(format!("a mixture without `{setting}`")))?;
        parameters.push((key.into(), Value::U32(count as u32)));
    }
    Ok(Architecture { name: "granitemoe", parameters, place })
}

pub(super) fn place(config: &ModelConfig, name: &str) -> Option<Placements> {
    let Some((layer, own)) = llama::in_layer(name) else { return llama::place(config, name) };
    let targets: &[_] = match own {
        "shared_mlp.input_linear.weight" => &[("gate", Rows::FirstHalf), ("up", Rows::SecondHalf)],
        "shared_mlp.output_linear.weight" => &[("down", Rows::All)],
        "block_sparse_moe.input_linear.weight" => {
            &[("gate_exps", Rows::FirstHalf), ("up_exps", Rows::SecondHalf)]
        }
        "block_sparse_moe.output_linear.weight" => &[("down_exps", Rows::All)],
        "block_sparse_moe.router.layer.weight" => &[("gate_inp", Rows::All)],
        _ => return llama::place(config, name),
    };
    Some(targets.iter().map(|&(target, rows)| (format!("blk.{layer}.ffn_{target}.weight"), rows)).collect())
}
