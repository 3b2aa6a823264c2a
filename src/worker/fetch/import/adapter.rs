//! Converts a PEFT LoRA adapter to GGUF, for the model that it is loaded over.
//!
//! That model's own header says where each tensor goes, so the checkpoint that it was trained on is not needed.

use std::path::Path;

use indicatif::ProgressBar;
use serde_json::Value as Json;

use super::{
    Checkpoint, ModelConfig, gemma,
    gguf::{self, Value, metadata},
    granite, llama, qwen,
    weights::{Rows, Weights},
};
use crate::shared::store::{StoreError, error::At, header::Header, peft};

/// With any of these set, the adapter is more than two matrices and one scale for each layer that it changes.
const BEYOND_LORA: [&str; 9] = [
    "use_dora",
    "lora_bias",
    "modules_to_save",
    "alpha_pattern",
    "rank_pattern",
    "layer_replication",
    "trainable_token_indices",
    "target_parameters",
    "alora_invocation_tokens",
];

pub(crate) fn write_adapter(adapter: &Path, model: &Path, output: &Path) -> Result<(), StoreError> {
    let folder = adapter.parent().unwrap_or(adapter);
    let config: Json = Checkpoint::in_folder(folder).required_json(peft::CONFIG)?;
    let alpha = alpha(&config).at(&folder.join(peft::CONFIG))?;
    let base = Header::read(model).at(model)?;
    let architecture = base.architecture();
    let place = match architecture {
        "llama" | "smollm3" => llama::place,
        "granite" | "granitemoe" => granite::place,
        "qwen2" | "qwen3" => qwen::place,
        "gemma3" => gemma::place,
        other => {
            let remedy = "convert it with llama.cpp's convert_lora_to_gguf.py";
            return Err(format!("a PEFT adapter cannot be imported for a `{other}` model; {remedy}"))
                .at(adapter);
        }
    };
    // Some files give a number for each layer.
    let count = |key| {
        let value = base.setting(key);
        value.as_u64().or(value[0].as_u64()).map(|count| count.max(1) as u32)
    };
    let heads = count("attention.head_count").unwrap_or(1);
    let shape = ModelConfig::of_heads(heads, count("attention.head_count_kv").unwrap_or(heads));

    let weights = Weights::open(adapter)?;
    let mut tensors = Vec::new();
    for source in weights.names() {
        let name = source.strip_prefix("base_model.model.").unwrap_or(&source);
        let placed = name.split_once(".lora_").and_then(|(module, factor)| {
            Some((place(&shape, &format!("{module}.weight"))?, factor.strip_suffix(".weight")?))
        });
        let Some((targets, factor @ ("A" | "B"))) = placed else {
            return Err(format!("the tensor `{source}` is no LoRA matrix of a linear layer")).at(adapter);
        };
        for (target, rows) in targets {
            // The rows of B are those of the model's own matrix.
            let rows = if factor == "B" { rows } else { Rows::All };
            tensors.push(weights.tensor(
                &source,
                format!("{target}.lora_{}", factor.to_lowercase()),
                rows,
                None,
                0.0,
            )?);
        }
    }
    let metadata = metadata([
        ("general.architecture", Value::Text(architecture.into())),
        ("general.type", Value::Text("adapter".into())),
        ("adapter.type", Value::Text("lora".into())),
        ("adapter.lora.alpha", Value::F32(alpha as f32)),
    ]);
    gguf::write(output, &metadata, tensors, &ProgressBar::hidden()).at(output)
}

/// The number that llama.cpp divides by the rank, to give the adapter's scale.
fn alpha(config: &Json) -> Result<f64, String> {
    if config["peft_type"] != "LORA" {
        return Err(format!("its `peft_type` is {}, and only LORA is supported", config["peft_type"]));
    }
    let is_set = |key: &&str| !["null", "false", "[]", "{}"].contains(&config[*key].to_string().as_str());
    if let Some(key) = BEYOND_LORA.into_iter().find(is_set) {
        return Err(format!("it sets `{key}`, which is not supported; merge the adapter into its model"));
    }
    // These ways to begin training change the model's own weights too.
    if let Some(way) =
        config["init_lora_weights"].as_str().filter(|way| !["gaussian", "eva", "orthogonal"].contains(way))
    {
        return Err(format!(
            "it was begun with `{way}`, which changes the model; have PEFT convert it to LoRA"
        ));
    }
    let number =
        |key: &str| config[key].as_f64().filter(|&own| own > 0.0).ok_or(format!("it has no `{key}`"));
    Ok(number("lora_alpha")? * if config["use_rslora"] == true { number("r")?.sqrt() } else { 1.0 })
}
