//! BERT and XLM-RoBERTa, as sentence-transformers packs them for embedding texts and for reranking.

use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    checkpoint::{CONFIG, Checkpoint, POOLING},
    conversion::{Conversion, Placements},
    error::cannot_import,
    gguf::{Element, Metadata, Value, metadata},
    vocabulary,
    weights::Rows,
};
use crate::shared::store::{StoreError, precision};

#[derive(Deserialize)]
struct Config {
    vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    max_position_embeddings: u32,
    type_vocab_size: u32,
    layer_norm_eps: f32,
    hidden_act: String,
    position_embedding_type: Option<String>,
    architectures: Vec<String>,
    pad_token_id: Option<u32>,
    /// Every other setting.
    #[serde(flatten)]
    rest: Json,
}

/// GGUF's number for the pooling that gives a score.
const RANK: u32 = 4;

pub(super) fn plan(checkpoint: &Checkpoint) -> Result<Conversion, StoreError> {
    let config: Config = checkpoint.required_json(CONFIG)?;
    if config.hidden_act != "gelu" {
        return Err(cannot_import(format!("the activation `{}`", config.hidden_act)));
    }
    if let Some(kind) = config.position_embedding_type.as_ref().filter(|kind| *kind != "absolute") {
        return Err(cannot_import(format!("a BERT model with `{kind}` positions")));
    }
    let mut vocabulary = vocabulary::read(checkpoint, config.vocab_size, &Json::Null)?;
    vocabulary.extend(metadata([("tokenizer.ggml.token_type_count", Value::U32(config.type_vocab_size))]));
    let class = config.architectures.first().map_or("", String::as_str);
    let reranks = class.ends_with("ForSequenceClassification");
    // RoBERTa numbers its positions from after the id of its padding.
    let unused =
        if class.contains("Roberta") { config.pad_token_id.unwrap_or(1).saturating_add(1) } else { 0 };
    let head = if reranks {
        scoring(&config.rest)?
    } else {
        metadata([("pooling_type", Value::U32(pooling(checkpoint)?))])
    };
    Ok(Conversion {
        architecture: "bert",
        usual_quant: precision::FOR_EMBEDDINGS,
        parameters: [
            head,
            metadata([
                ("block_count", Value::U32(config.num_hidden_layers)),
                ("context_length", Value::U32(config.max_position_embeddings.saturating_sub(unused))),
                ("embedding_length", Value::U32(config.hidden_size)),
                ("feed_forward_length", Value::U32(config.intermediate_size)),
                ("attention.head_count", Value::U32(config.num_attention_heads)),
                ("attention.layer_norm_epsilon", Value::F32(config.layer_norm_eps)),
                ("attention.causal", Value::Bool(false)),
            ]),
        ]
        .concat(),
        vocabulary,
        computed: Vec::new(),
        place: Box::new(move |name| place(name, reranks, unused)),
        norm_offset: 0.0,
        // llama.cpp adds these to its activations as they are.
        element: |name| {
            ["position_embd.weight", "token_types.weight"].contains(&name).then_some(Element::F32)
        },
    })
}

/// The keys of a reranker. As in sentence-transformers, its logit is made a probability unless it says otherwise.
fn scoring(config: &Json) -> Result<Metadata, StoreError> {
    if config["id2label"].as_object().is_none_or(|labels| labels.len() != 1) {
        return Err(cannot_import("a classifier with several labels; a reranker has one"));
    }
    let activation = config["sentence_transformers"]["activation_fn"]
        .as_str()
        .or(config["sbert_ce_default_activation_function"].as_str());
    let gives_logits = activation.is_some_and(|name| name.ends_with("Identity"));
    Ok(metadata([("pooling_type", Value::U32(RANK)), ("classifier.gives_logits", Value::Bool(gives_logits))]))
}

/// GGUF's number for it. A wrong guess, or a layer left out, would give wrong vectors with no error.
fn pooling(checkpoint: &Checkpoint) -> Result<u32, StoreError> {
    let modules: Vec<Json> = checkpoint.json("modules.json")?.unwrap_or_default();
    let mut kinds = modules.iter().filter_map(|module| module["type"].as_str()?.rsplit('.').next());
    if let Some(kind) = kinds.find(|kind| !["Transformer", "Pooling", "Normalize"].contains(kind)) {
        return Err(cannot_import(format!("the sentence-transformers module `{kind}`")));
    }
    let settings: Option<serde_json::Map<String, Json>> = checkpoint.json(POOLING)?;
    let settings = settings.ok_or_else(|| {
        cannot_import(format!("a BERT model with no `{POOLING}`, which says how it embeds"))
    })?;
    let flags = settings
        .iter()
        .filter(|(_, is_set)| **is_set == true)
        .filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
    match Vec::from_iter(flags.chain(settings.get("pooling_mode").and_then(Json::as_str)))[..] {
        ["mean_tokens" | "mean"] => Ok(1),
        ["cls_token" | "cls"] => Ok(2),
        ref modes => {
            Err(cannot_import(format!("the pooling `{}`; only mean and CLS can be", modes.join("`, `"))))
        }
    }
}

fn place(name: &str, reranks: bool, unused_positions: u32) -> Option<Placements> {
    let name = ["bert.", "roberta."].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    let (module, kind) = name.rsplit_once('.')?;
    let kind = match kind {
        "gamma" => "weight",
        "beta" => "bias",
        "position_ids" => return Some(Vec::new()),
        kind => kind,
    };
    let target = match module.strip_prefix("encoder.layer.").and_then(|rest| rest.split_once('.')) {
        Some((layer, module)) => format!("blk.{layer}.{}", in_layer(module)?),
        None => String::from(match module {
            "embeddings.word_embeddings" => "token_embd",
            "embeddings.position_embeddings" => "position_embd",
            "embeddings.token_type_embeddings" => "token_types",
            "embeddings.LayerNorm" => "token_embd_norm",
            "pooler.dense" if reranks && unused_positions == 0 => "cls",
            "classifier.dense" if reranks => "cls",
            "classifier" | "classifier.out_proj" if reranks => "cls.output",
            // The heads that it was trained with.
            _ if module.starts_with("pooler.") || module.starts_with("cls.") => return Some(Vec::new()),
            _ => return None,
        }),
    };
    let skipped = if target == "position_embd" { unused_positions } else { 0 };
    Some(vec![(format!("{target}.{kind}"), Rows::After(skipped.into()))])
}

fn in_layer(module: &str) -> Option<&'static str> {
    Some(match module {
        "attention.self.query" => "attn_q",
        "attention.self.key" => "attn_k",
        "attention.self.value" => "attn_v",
        "attention.output.dense" => "attn_output",
        "attention.output.LayerNorm" => "attn_output_norm",
        "intermediate.dense" => "ffn_up",
        "output.dense" => "ffn_down",
        "output.LayerNorm" => "layer_output_norm",
        _ => return None,
    })
}
