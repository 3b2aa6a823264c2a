//! Llama, and the models that share its class: SmolLM2, TinyLlama and others. SmolLM3 has its layers too.

use super::{
    ModelConfig,
    conversion::Placements,
    decoder::Architecture,
    error::cannot_import,
    gguf::{Value, metadata},
    weights::Rows,
};
use crate::shared::store::StoreError;

pub(super) fn describe(_: &ModelConfig) -> Result<Architecture, StoreError> {
    Ok(Architecture { name: "llama", parameters: Vec::new(), place })
}

/// Every fourth layer of SmolLM3 has no rotary positions, and llama.cpp knows no other pattern.
pub(super) fn describe_smollm3(config: &ModelConfig) -> Result<Architecture, StoreError> {
    let pattern = Vec::from_iter((0..config.num_hidden_layers).map(|layer| layer % 4 != 3));
    let given = config.rest["no_rope_layers"].as_array().into_iter().flatten();
    let has_other_interval =
        config.rest["no_rope_layer_interval"].as_u64().is_some_and(|interval| interval != 4);
    if has_other_interval || given.zip(&pattern).any(|(given, &rotates)| (*given != 0) != rotates) {
        return Err(cannot_import("a SmolLM3 model whose layers without positions are not every fourth"));
    }
    let parameters =
        metadata([("attention.rope_pattern", Value::Array(pattern.into_iter().map(Value::Bool).collect()))]);
    Ok(Architecture { name: "smollm3", parameters, place })
}

pub(super) fn place(config: &ModelConfig, name: &str) -> Option<Placements> {
    let Some((layer, name)) = in_layer(name) else {
        let target = match name {
            "model.embed_tokens.weight" => "token_embd.weight",
            "model.norm.weight" => "output_norm.weight",
            "lm_head.weight" => "output.weight",
            _ => return None,
        };
        return Some(vec![(target.into(), Rows::All)]);
    };
    let (module, kind) = name.rsplit_once('.')?;
    let (target, rows) = match module {
        "input_layernorm" => ("attn_norm", Rows::All),
        "self_attn.q_proj" => ("attn_q", Rows::RotaryPairs { heads: config.num_attention_heads }),
        "self_attn.k_proj" => ("attn_k", Rows::RotaryPairs { heads: config.key_value_heads() }),
        "self_attn.v_proj" => ("attn_v", Rows::All),
        "self_attn.o_proj" => ("attn_output", Rows::All),
        "post_attention_layernorm" => ("ffn_norm", Rows::All),
        "mlp.gate_proj" => ("ffn_gate", Rows::All),
        "mlp.up_proj" => ("ffn_up", Rows::All),
        "mlp.down_proj" => ("ffn_down", Rows::All),
        // A table of frequencies, which llama.cpp works out itself.
        "self_attn.rotary_emb" => return Some(Vec::new()),
        _ => return None,
    };
    Some(vec![(format!("blk.{layer}.{target}.{kind}"), rows)])
}

/// Splits a layer's tensor name into the layer's number and the rest.
pub(super) fn in_layer(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("model.layers.")?.split_once('.')
}
