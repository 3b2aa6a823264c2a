//! BPE tokenizers, from `tokenizer.json`.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    error::cannot_import,
    gguf::{Value, metadata},
    tokenizer::{AddedToken, Piece, Tokenizer, kind},
};
use crate::shared::store::{StoreError, error::At};

/// The pattern of GPT-4's tokenizer, which Llama 3 and Granite 4 took over.
const GPT_4_SPLIT: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

#[derive(Deserialize)]
struct File {
    model: BpeModel,
    #[serde(default)]
    added_tokens: Vec<Added>,
}

#[derive(Deserialize)]
struct BpeModel {
    vocab: HashMap<String, u32>,
    merges: Vec<Merge>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Merge {
    Joined(String),
    Pair(String, String),
}

#[derive(Deserialize)]
struct Added {
    id: u32,
    #[serde(flatten)]
    token: AddedToken,
}

pub(super) fn read(json: &Json) -> Result<Tokenizer, StoreError> {
    if json.is_null() {
        return Err(cannot_import("a model with neither tokenizer.json nor tokenizer.model"));
    }
    let pre_tokenizer = pre_tokenizer(json)
        .ok_or_else(|| cannot_import("this tokenizer: how it splits text is not known"))?;
    byte_level(json, pre_tokenizer)
}

/// For a tokenizer that something else runs. llama.cpp only has to know each token's bytes, so any way of
/// splitting text will do.
pub(super) fn read_pieces(json: &Json) -> Result<Tokenizer, StoreError> {
    let has_bytes = |step: &str| json[step].to_string().contains("\"ByteLevel\"");
    if has_bytes("decoder") || has_bytes("pre_tokenizer") {
        return byte_level(json, "gpt-2");
    }
    if json["model"]["byte_fallback"] != true {
        return Err("it must be a BPE tokenizer with a token for every byte").at("tokenizer.json".as_ref());
    }
    // This is SentencePiece's form: `▁` is a space, and `<0x0A>` is a byte.
    let file = File::deserialize(json).at("tokenizer.json".as_ref())?;
    let plain = file.model.vocab.into_iter().map(|(text, id)| {
        let is_byte = text.len() == 6 && text.starts_with("<0x") && text.ends_with('>');
        (id, Piece { text, kind: if is_byte { kind::BYTE } else { kind::NORMAL }, score: -(id as f32) })
    });
    let added = file.added_tokens.iter().map(|added| (added.id, added.token.piece()));
    let settings = metadata([("model", Value::Text("llama".into())), ("pre", Value::Text("default".into()))]);
    Ok(Tokenizer { pieces: plain.chain(added).collect(), settings, has_scores: true })
}

fn byte_level(json: &Json, pre_tokenizer: &str) -> Result<Tokenizer, StoreError> {
    let file = File::deserialize(json).at("tokenizer.json".as_ref())?;
    let plain =
        file.model.vocab.into_iter().map(|(text, id)| (id, Piece { text, kind: kind::NORMAL, score: 0.0 }));
    let added = file.added_tokens.iter().map(|added| (added.id, added.token.piece()));
    let merges = file.model.merges.into_iter().map(|merge| match merge {
        Merge::Joined(text) => Value::Text(text),
        Merge::Pair(left, right) => {
            Value::Text(format!("{} {}", left.replace(' ', "Ġ"), right.replace(' ', "Ġ")))
        }
    });
    let mut settings = metadata([
        ("model", Value::Text("gpt2".into())),
        ("pre", Value::Text(pre_tokenizer.into())),
        ("merges", Value::Array(merges.collect())),
    ]);
    settings
        .extend((json["normalizer"]["type"] == "NFC").then(|| ("normalizer.nfc".into(), Value::Bool(true))));
    Ok(Tokenizer { pieces: plain.chain(added).collect(), settings, has_scores: false })
}

/// llama.cpp's name for the way that text is split before merging. A wrong one would give other
/// tokens than the model was trained on, with no error, so there is no default.
fn pre_tokenizer(json: &Json) -> Option<&'static str> {
    let model = &json["model"];
    let splitter = &json["pre_tokenizer"];
    let steps = splitter["pretokenizers"].as_array().map_or(std::slice::from_ref(splitter), Vec::as_slice);
    let (bytes, before) = steps.split_last()?;
    // Qwen takes digits one by one. llama.cpp leaves out its NFC step, as for every Qwen GGUF.
    let is_qwen =
        before.first().is_some_and(|split| split["pattern"]["Regex"] == GPT_4_SPLIT.replace("{1,3}", ""));
    let is_unchanged = json["normalizer"].is_null() || (is_qwen && json["normalizer"]["type"] == "NFC");
    let is_plain = model["type"] == "BPE" && is_unchanged && bytes["add_prefix_space"] != true;
    if !is_plain || bytes["type"] != "ByteLevel" {
        return None;
    }
    match (before, bytes["use_regex"] != false, model["ignore_merges"] == true) {
        ([_], false, false) if is_qwen => Some("qwen2"),
        ([], true, false) => Some("gpt-2"),
        ([digits], true, false) if digits["type"] == "Digits" && digits["individual_digits"] == true => {
            Some("smollm")
        }
        ([split], false, whole_words) if split["pattern"]["Regex"] == GPT_4_SPLIT => {
            Some(if whole_words { "llama-bpe" } else { "dbrx" })
        }
        _ => None,
    }
}
