//! Gemma 3's text model: Qwen3's layers with two more norms, and a sliding window in five layers of six.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{
    Checkpoint, ModelConfig,
    checkpoint::CONFIG,
    conversion::{Conversion, Placements},
    decoder::{self, Architecture},
    error::cannot_import,
    gguf::{Value, metadata},
    llama, qwen,
    weights::Rows,
};
use crate::shared::store::{StoreError, error::At};

const SPACE_PREFIX: &str = "tokenizer.ggml.add_space_prefix";

pub(super) fn plan(checkpoint: &Checkpoint) -> Result<Conversion, StoreError> {
    let mut json: Json = checkpoint.required_json(CONFIG)?;
    if let Some(text) = json["text_config"].as_object().cloned() {
        tracing::warn!(
            "only the text model of this Gemma is imported; a GGUF repository has its projector too"
        );
        json.as_object_mut().expect("it has a key").extend(text);
    }
    // What is left out has the default of Transformers' class.
    let defaults = json!({
        "vocab_size": 262_208, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
        "max_position_embeddings": 131_072, "rms_norm_eps": 1e-6, "rope_theta": 1e6, "sliding_window": 4096,
    });
    for (key, default) in defaults.as_object().into_iter().flatten() {
        if json[key].is_null() {
            json[key] = default.clone();
        }
    }
    let config = ModelConfig::deserialize(&json).at(CONFIG.as_ref())?.checked()?;
    let is_usual = |(layer, kind): (usize, &Json)| (kind == "full_attention") == (layer % 6 == 5);
    if json["sliding_window_pattern"].as_u64().is_some_and(|period| period != 6)
        || !json["layer_types"].as_array().into_iter().flatten().enumerate().all(is_usual)
    {
        return Err(cannot_import("a Gemma model whose sliding window is not in five layers of six"));
    }

    let window = json["sliding_window"].as_u64().unwrap_or_default() as u32;
    let mut parameters = metadata([("attention.sliding_window", Value::U32(window))]);
    let local_base = json["rope_parameters"]["sliding_attention"]["rope_theta"].as_f64();
    for (key, number) in [
        ("rope.freq_base_swa", local_base.or(json["rope_local_base_freq"].as_f64())),
        ("final_logit_softcapping", json["final_logit_softcapping"].as_f64()),
    ] {
        parameters.extend(number.map(|number| (key.into(), Value::F32(number as f32))));
    }
    let mut conversion =
        decoder::plan(checkpoint, config, Architecture { name: "gemma3", parameters, place })?;
    // Gemma stores how far each weight of a norm is from 1.
    conversion.norm_offset = 1.0;
    conversion.vocabulary.retain(|(key, _)| key != SPACE_PREFIX);
    conversion.vocabulary.push((SPACE_PREFIX.into(), Value::Bool(false)));
    Ok(conversion)
}

pub(super) fn place(config: &ModelConfig, name: &str) -> Option<Placements> {
    if name.contains("vision_tower.") || name.contains("multi_modal_projector.") {
        return Some(Vec::new());
    }
    let name = &name.replacen("language_model.", "", 1);
    let (layer, target) = match llama::in_layer(name) {
        Some((layer, "post_attention_layernorm.weight")) => (layer, "post_attention_norm"),
        Some((layer, "pre_feedforward_layernorm.weight")) => (layer, "ffn_norm"),
        Some((layer, "post_feedforward_layernorm.weight")) => (layer, "post_ffw_norm"),
        _ => return qwen::place(config, name),
    };
    Some(vec![(format!("blk.{layer}.{target}.weight"), Rows::All)])
}
