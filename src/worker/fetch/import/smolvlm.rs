//! SmolVLM and Idefics 3: a Llama, and a SigLIP encoder that becomes its projector.

use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    ModelConfig,
    checkpoint::{CONFIG, Checkpoint, PREPROCESSOR},
    conversion::{Conversion, Placements},
    decoder::{self, Architecture},
    error::cannot_import,
    gguf::{Element, Value, metadata},
    llama,
    weights::Rows,
};
use crate::shared::store::{StoreError, error::At, precision};

#[derive(Deserialize)]
struct Preprocessor {
    image_mean: [f32; 3],
    image_std: [f32; 3],
    size: Size,
}

#[derive(Deserialize)]
struct Size {
    longest_edge: u32,
}

/// The model, and its projector.
pub(super) fn plan(checkpoint: &Checkpoint) -> Result<(Conversion, Conversion), StoreError> {
    let config: Json = checkpoint.required_json(CONFIG)?;
    let mut text = config["text_config"].clone();
    let vision = &config["vision_config"];
    if text["model_type"] != "llama" {
        return Err(cannot_import(format!("a vision model whose text model is {}", text["model_type"])));
    }
    // What is left out has the default of Transformers' classes.
    for (key, default) in [("num_attention_heads", 32), ("num_hidden_layers", 32)] {
        text[key] = text[key].as_u64().unwrap_or(default).into();
    }
    let text = ModelConfig::deserialize(text).at(CONFIG.as_ref())?.checked()?;
    let number = |key: &str, default: u64| Value::U32(vision[key].as_u64().unwrap_or(default) as u32);
    let preprocessor: Preprocessor = checkpoint.required_json(PREPROCESSOR)?;
    let parameters = metadata([
        ("has_vision_encoder", Value::Bool(true)),
        ("projector_type", Value::Text("idefics3".into())),
        ("use_gelu", Value::Bool(true)),
        ("vision.projection_dim", Value::U32(text.hidden_size)),
        ("vision.image_size", number("image_size", 224)),
        ("vision.patch_size", number("patch_size", 32)),
        ("vision.embedding_length", number("hidden_size", 1152)),
        ("vision.feed_forward_length", number("intermediate_size", 3072)),
        ("vision.block_count", number("num_hidden_layers", 12)),
        ("vision.attention.head_count", number("num_attention_heads", 16)),
        (
            "vision.attention.layer_norm_epsilon",
            Value::F32(vision["layer_norm_eps"].as_f64().unwrap_or(1e-6) as f32),
        ),
        ("vision.projector.scale_factor", Value::U32(config["scale_factor"].as_u64().unwrap_or(2) as u32)),
        ("vision.preproc_image_size", Value::U32(preprocessor.size.longest_edge)),
        ("vision.image_mean", Value::Array(preprocessor.image_mean.map(Value::F32).into())),
        ("vision.image_std", Value::Array(preprocessor.image_std.map(Value::F32).into())),
    ]);
    let projector = Conversion {
        architecture: "clip",
        usual_quant: precision::FOR_PROJECTORS,
        parameters,
        vocabulary: Vec::new(),
        computed: Vec::new(),
        place: Box::new(place_vision),
        norm_offset: 0.0,
        element: |name| Some(if name.contains("_embd.") { Element::F32 } else { Element::F16 }),
    };
    let architecture = Architecture { name: "llama", parameters: Vec::new(), place: place_text };
    Ok((decoder::plan(checkpoint, text, architecture)?, projector))
}

fn is_vision(name: &str) -> bool {
    name.starts_with("model.vision_model.") || name.starts_with("model.connector.")
}

fn place_text(config: &ModelConfig, name: &str) -> Option<Placements> {
    if is_vision(name) { Some(Vec::new()) } else { llama::place(config, &name.replace("text_model.", "")) }
}

fn place_vision(name: &str) -> Option<Placements> {
    if !is_vision(name) {
        return Some(Vec::new());
    }
    let (module, kind) = name.trim_start_matches("model.vision_model.").rsplit_once('.')?;
    let target = match module.strip_prefix("encoder.layers.").and_then(|rest| rest.split_once('.')) {
        Some((layer, module)) => format!("v.blk.{layer}.{}", in_layer(module)?),
        None => String::from(match module {
            "embeddings.patch_embedding" => "v.patch_embd",
            "embeddings.position_embedding" => "v.position_embd",
            "post_layernorm" => "v.post_ln",
            "model.connector.modality_projection.proj" => "mm.model.fc",
            _ => return None,
        }),
    };
    Some(vec![(format!("{target}.{kind}"), Rows::All)])
}

fn in_layer(module: &str) -> Option<&'static str> {
    Some(match module {
        "layer_norm1" => "ln1",
        "self_attn.q_proj" => "attn_q",
        "self_attn.k_proj" => "attn_k",
        "self_attn.v_proj" => "attn_v",
        "self_attn.out_proj" => "attn_out",
        "layer_norm2" => "ln2",
        "mlp.fc1" => "ffn_up",
        "mlp.fc2" => "ffn_down",
        _ => return None,
    })
}
