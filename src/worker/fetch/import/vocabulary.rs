//! A checkpoint's tokenizer and chat template, as GGUF states them.

use serde_json::Value as Json;

use super::{
    Checkpoint, bpe,
    error::cannot_import,
    gguf::{Metadata, Value, metadata},
    sentencepiece,
    tokenizer::{Piece, Tokenizer, kind},
    unigram, wordpiece,
};
use crate::shared::{job::Token, store::StoreError};

/// `size` is the model's number of logits. `config` may have ids, such as `eos_token_id`.
pub(super) fn read(checkpoint: &Checkpoint, size: u32, config: &Json) -> Result<Metadata, StoreError> {
    let settings: Json = checkpoint.json("tokenizer_config.json")?.unwrap_or_default();
    let json: Json = checkpoint.json("tokenizer.json")?.unwrap_or_default();
    let tokenizer = if checkpoint.has("tokenizer.model") {
        sentencepiece::read(checkpoint, &settings)?
    } else if json["model"]["type"] == "WordPiece" {
        wordpiece::read(&json)?
    } else if json["model"]["type"] == "Unigram" {
        unigram::read(&json)?
    } else {
        bpe::read(&json)?
    };
    describe(checkpoint, tokenizer, size, [&json, &settings, config])
}

/// Like [`read`], for a bundle's `tokenizer.json`. `bos` goes before every prompt, whatever that file
/// says. Without one, the token that the file puts first does, if there is any.
pub(super) fn of_bundle(
    checkpoint: &Checkpoint,
    size: u32,
    bos: Option<Token>,
    eos: Option<Token>,
) -> Result<Metadata, StoreError> {
    let settings: Json = checkpoint.json("tokenizer_config.json")?.unwrap_or_default();
    let json: Json = checkpoint.required_json("tokenizer.json")?;
    let mut tokenizer = bpe::read_pieces(&json)?;
    let own_bos = || {
        let template = template_processing(&json)?;
        let name = template["single"][0]["SpecialToken"]["id"].as_str()?;
        template["special_tokens"][name]["ids"][0].as_u64()?.try_into().ok()
    };
    if let Some(bos) = bos.map(Token::cast_unsigned).or_else(own_bos).filter(|&bos| bos < size) {
        tokenizer
            .settings
            .extend(metadata([("bos_token_id", Value::U32(bos)), ("add_bos_token", Value::Bool(true))]));
    } else if settings["bos_token"].is_null() {
        tokenizer.settings.extend(metadata([("add_bos_token", Value::Bool(false))]));
    }
    describe(checkpoint, tokenizer, size, [&json, &settings, &serde_json::json!({"eos_token_id": eos})])
}

/// `json`, `settings` and `config` are the tokenizer's two files and the model's. What the tokenizer has
/// set already stays.
fn describe(
    checkpoint: &Checkpoint,
    tokenizer: Tokenizer,
    size: u32,
    [json, settings, config]: [&Json; 3],
) -> Result<Metadata, StoreError> {
    // The embedding table may have rows that no token uses.
    let padding = |id| Piece { text: format!("[PAD{id}]"), kind: kind::UNUSED, score: -10_000.0 };
    let mut pieces: Vec<Piece> = (0..size).map(padding).collect();
    for (id, piece) in tokenizer.pieces {
        match pieces.get_mut(id as usize) {
            Some(place) => *place = piece,
            // A tokenizer that several models share may add tokens that this one has no row for.
            None if [kind::CONTROL, kind::USER_DEFINED].contains(&piece.kind) => {}
            None => return Err(cannot_import(format!("token {id} of a model with {size} embeddings"))),
        }
    }
    let column = |cell: fn(&Piece) -> Value| Value::Array(pieces.iter().map(cell).collect());
    let mut keys = tokenizer.settings;
    keys.push(("tokens".into(), column(|piece| Value::Text(piece.text.clone()))));
    keys.push(("token_type".into(), column(|piece| Value::I32(piece.kind))));
    keys.extend(tokenizer.has_scores.then(|| ("scores".into(), column(|piece| Value::F32(piece.score)))));

    for (role, key) in [("bos", "bos"), ("eos", "eos"), ("unk", "unknown"), ("pad", "padding")] {
        let named = &settings[format!("{role}_token")];
        let named = named.as_str().or(named["content"].as_str());
        let by_name =
            named.and_then(|text| pieces.iter().position(|piece| piece.text == text)).map(|id| id as u64);
        let ids = &config[format!("{role}_token_id")];
        let id = by_name.or(ids.as_u64()).or(ids[0].as_u64()).filter(|&id| id < pieces.len() as u64);
        let key = format!("{key}_token_id");
        let is_set = keys.iter().any(|(known, _)| *known == key);
        keys.extend(id.filter(|_| !is_set).map(|id| (key, Value::U32(id as u32))));
    }
    if keys.iter().all(|(key, _)| key != "add_bos_token") {
        keys.push((
            "add_bos_token".into(),
            Value::Bool(adds_bos(json, settings).unwrap_or(tokenizer.has_scores)),
        ));
    }
    for (setting, key) in
        [("add_prefix_space", "add_space_prefix"), ("clean_up_tokenization_spaces", "clean_spaces")]
    {
        let is_set = keys.iter().any(|(known, _)| known == key);
        keys.extend(
            settings[setting].as_bool().filter(|_| !is_set).map(|flag| (key.into(), Value::Bool(flag))),
        );
    }

    let keys = keys.into_iter().map(|(key, value)| (format!("tokenizer.ggml.{key}"), value));
    Ok(keys.chain(templates(checkpoint, settings)?).collect())
}

/// The post-processor is what really runs, so it overrides the setting.
fn adds_bos(json: &Json, settings: &Json) -> Option<bool> {
    let stated = template_processing(json).map(|template| template["single"][0]["SpecialToken"].is_object());
    stated.or(settings["add_bos_token"].as_bool())
}

/// The step of the post-processor that puts tokens around a text.
fn template_processing(json: &Json) -> Option<&Json> {
    let processor = &json["post_processor"];
    let steps = processor["processors"].as_array().map_or(std::slice::from_ref(processor), Vec::as_slice);
    steps.iter().find(|step| step["type"] == "TemplateProcessing")
}

fn templates(checkpoint: &Checkpoint, settings: &Json) -> Result<Metadata, StoreError> {
    let template =
        match (checkpoint.text("chat_template.jinja")?, checkpoint.json::<Json>("chat_template.json")?) {
            (Some(text), _) => text.into(),
            (None, file) => file.as_ref().unwrap_or(settings)["chat_template"].clone(),
        };
    let entry = |name: &str, template: &Json| {
        let key = if name == "default" {
            "tokenizer.chat_template".into()
        } else {
            format!("tokenizer.chat_template.{name}")
        };
        Some((key, Value::Text(template.as_str()?.into())))
    };
    Ok(match template.as_array() {
        Some(named) => {
            named.iter().filter_map(|named| entry(named["name"].as_str()?, &named["template"])).collect()
        }
        None => entry("default", &template).into_iter().collect(),
    })
}
