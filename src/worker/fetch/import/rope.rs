//! Rotary position settings, as GGUF states them.

use std::f32::consts::TAU;

use super::{
    ModelConfig,
    error::cannot_import,
    gguf::{Metadata, Value, metadata},
};
use crate::shared::store::StoreError;

/// The settings of YaRN as Qwen's and SmolLM3's manuals give it.
const PLAIN_YARN: [&str; 5] =
    ["type", "rope_type", "rope_theta", "factor", "original_max_position_embeddings"];

pub(super) struct Rope {
    pub parameters: Metadata,
    /// A divisor for each frequency, which is how GGUF holds Llama 3's scaling.
    pub factors: Option<Vec<f32>>,
}

impl Rope {
    pub(super) fn of(config: &ModelConfig) -> Result<Self, StoreError> {
        // Transformers 5 gathered `rope_theta` and `rope_scaling` into `rope_parameters`.
        let rest = &config.rest;
        let settings = if rest["rope_parameters"].is_object() {
            &rest["rope_parameters"]
        } else {
            &rest["rope_scaling"]
        };
        // A model with a sliding window may have them for each kind of layer.
        let settings = settings.get("full_attention").unwrap_or(settings);
        let number = |key: &str, default: f32| settings[key].as_f64().map_or(default, |number| number as f32);
        let base = number("rope_theta", rest["rope_theta"].as_f64().unwrap_or(10_000.0) as f32);

        let mut rope = Self { parameters: metadata([("rope.freq_base", Value::F32(base))]), factors: None };
        match settings["rope_type"].as_str().or(settings["type"].as_str()).unwrap_or("default") {
            "default" => {}
            "linear" => rope.parameters.extend(metadata([
                ("rope.scaling.type", Value::Text("linear".into())),
                ("rope.scaling.factor", Value::F32(number("factor", 1.0))),
            ])),
            "yarn"
                if settings
                    .as_object()
                    .is_some_and(|settings| settings.keys().all(|key| PLAIN_YARN.contains(&&**key))) =>
            {
                let trained = settings["original_max_position_embeddings"].as_u64();
                let trained = trained.ok_or_else(|| cannot_import("YaRN without its original context"))?;
                rope.parameters.extend(metadata([
                    ("rope.scaling.type", Value::Text("yarn".into())),
                    ("rope.scaling.factor", Value::F32(number("factor", 1.0))),
                    ("rope.scaling.original_context_length", Value::U32(trained as u32)),
                ]));
            }
            "llama3" => {
                let low = number("low_freq_factor", 1.0);
                let high = number("high_freq_factor", 4.0);
                let factor = number("factor", 8.0);
                let trained = number("original_max_position_embeddings", 8192.0);
                // Waves that turn often within the trained context are kept, slow ones are
                // stretched by the whole factor, and those between are blended.
                let divisor = |dimension: u32| {
                    let wavelength = TAU * base.powf(dimension as f32 / config.head_size() as f32);
                    let kept = ((trained / wavelength - low) / (high - low)).clamp(0.0, 1.0);
                    1.0 / ((1.0 - kept) / factor + kept)
                };
                rope.factors = Some((0..config.head_size()).step_by(2).map(divisor).collect());
            }
            other => return Err(cannot_import(format!("the rotary scaling `{other}`"))),
        }
        Ok(rope)
    }
}
