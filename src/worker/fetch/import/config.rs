//! A checkpoint's `config.json`.

use serde::Deserialize;

use super::{
    checkpoint::{CONFIG, Checkpoint},
    error::cannot_import,
    gguf::{Metadata, Value, metadata},
};
use crate::shared::store::StoreError;

/// The model's class. It is read first, since other classes name their settings differently.
pub(super) fn class(checkpoint: &Checkpoint) -> Result<String, StoreError> {
    let config: serde_json::Value = checkpoint.required_json(CONFIG)?;
    Ok(config["architectures"][0].as_str().or(config["model_type"].as_str()).unwrap_or("unnamed").into())
}

#[derive(Debug, Default, Deserialize)]
pub(super) struct ModelConfig {
    pub vocab_size: u32,
    pub num_attention_heads: u32,
    pub hidden_size: u32,
    intermediate_size: u32,
    pub num_hidden_layers: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    /// Every other setting.
    #[serde(flatten)]
    pub rest: serde_json::Value,
}

impl ModelConfig {
    pub(super) fn read(checkpoint: &Checkpoint) -> Result<Self, StoreError> {
        checkpoint.required_json::<Self>(CONFIG)?.checked()
    }

    /// It has only what decides where a tensor is placed.
    pub(super) fn of_heads(heads: u32, key_value_heads: u32) -> Self {
        Self { num_attention_heads: heads, num_key_value_heads: Some(key_value_heads), ..Self::default() }
    }

    pub(super) fn checked(self) -> Result<Self, StoreError> {
        if !self.rest["quantization_config"].is_null() {
            return Err(cannot_import("weights that are already quantised"));
        }
        if let Some(activation) = self.rest["hidden_act"].as_str().filter(|&name| name != "silu") {
            return Err(cannot_import(format!("the activation `{activation}`")));
        }
        if self.num_attention_heads == 0 || self.key_value_heads() == 0 {
            return Err(cannot_import("a model with no attention heads"));
        }
        Ok(self)
    }

    pub(super) fn key_value_heads(&self) -> u32 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub(super) fn head_size(&self) -> u32 {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// About how many weights the model has. Its output layer is taken to be its embeddings.
    pub(super) fn weights(&self) -> u64 {
        let heads = f64::from(self.num_attention_heads) + f64::from(self.key_value_heads());
        let experts = self.rest["num_local_experts"].as_f64().unwrap_or(0.0).max(1.0);
        let layer_rows =
            2.0 * heads * f64::from(self.head_size()) + 3.0 * experts * f64::from(self.feed_forward());
        let rows = f64::from(self.num_hidden_layers) * layer_rows + f64::from(self.vocab_size);
        (rows * f64::from(self.hidden_size)) as u64
    }

    fn feed_forward(&self) -> u32 {
        self.rest["shared_intermediate_size"].as_u64().map_or(self.intermediate_size, |size| size as u32)
    }

    /// The GGUF keys that every transformer has.
    pub(super) fn parameters(&self) -> Metadata {
        metadata([
            ("block_count", Value::U32(self.num_hidden_layers)),
            ("context_length", Value::U32(self.max_position_embeddings)),
            ("embedding_length", Value::U32(self.hidden_size)),
            ("feed_forward_length", Value::U32(self.feed_forward())),
            ("attention.head_count", Value::U32(self.num_attention_heads)),
            ("attention.head_count_kv", Value::U32(self.key_value_heads())),
            ("attention.key_length", Value::U32(self.head_size())),
            ("attention.value_length", Value::U32(self.head_size())),
            ("attention.layer_norm_rms_epsilon", Value::F32(self.rms_norm_eps)),
            ("rope.dimension_count", Value::U32(self.head_size())),
            ("vocab_size", Value::U32(self.vocab_size)),
        ])
    }
}
