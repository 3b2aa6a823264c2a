//! Llama, and the models that share its class: SmolLM2, TinyLlama and others.

use super::{ModelConfig, conversion::Placements, decoder::Architecture, weights::Rows};
use crate::shared::store::StoreError;

pub(super) fn describe(_: &ModelConfig) -> Result<Architecture, StoreError> {
    Ok(Architecture { name: "llama", parameters: Vec::new(), place })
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
