//! The Unigram tokenizer of XLM-RoBERTa, which most multilingual embedders have, from `tokenizer.json`.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    error::cannot_import,
    gguf::{Value, metadata},
    tokenizer::{AddedToken, Piece, Tokenizer, kind},
};
use crate::shared::store::{StoreError, error::At};

const FILE: &str = "tokenizer.json";

pub(super) fn read(json: &Json) -> Result<Tokenizer, StoreError> {
    let normalizer = &json["normalizer"];
    let steps = normalizer["normalizers"].as_array().map_or(std::slice::from_ref(normalizer), Vec::as_slice);
    let is_known = |step: &Json| {
        ["Precompiled", "Strip"].iter().any(|known| step["type"] == *known)
            || step["pattern"]["Regex"] == " {2,}"
    };
    let characters = steps.iter().find_map(|step| step["precompiled_charsmap"].as_str());
    let characters = characters.filter(|_| steps.iter().all(is_known));
    let characters =
        characters.ok_or_else(|| cannot_import("this tokenizer: how it normalises text is not known"))?;
    let characters = BASE64_STANDARD.decode(characters).at(FILE.as_ref())?;

    let scored = Vec::<(String, f32)>::deserialize(&json["model"]["vocab"]).at(FILE.as_ref())?;
    let mut settings = metadata([
        ("model", Value::Text("t5".into())),
        ("precompiled_charsmap", Value::Array(characters.into_iter().map(Value::U8).collect())),
        ("add_space_prefix", Value::Bool(true)),
        ("remove_extra_whitespaces", Value::Bool(true)),
        ("add_bos_token", Value::Bool(true)),
        ("add_eos_token", Value::Bool(true)),
    ]);
    // The misspelling is GGUF's.
    for (role, text) in [("bos", "<s>"), ("eos", "</s>"), ("seperator", "</s>"), ("unknown", "<unk>")] {
        let id = scored.iter().position(|(piece, _)| piece == text);
        let id = id.ok_or_else(|| cannot_import(format!("a tokenizer with no `{text}`")))?;
        settings.push((format!("{role}_token_id"), Value::U32(id as u32)));
    }
    let pieces = scored.into_iter().map(|(text, score)| Piece { text, kind: kind::NORMAL, score });
    let mut pieces = Vec::from_iter((0..).zip(pieces));
    for token in json["added_tokens"].as_array().into_iter().flatten() {
        let id = u32::deserialize(&token["id"]).at(FILE.as_ref())?;
        pieces.push((id, AddedToken::deserialize(token).at(FILE.as_ref())?.piece()));
    }
    Ok(Tokenizer { pieces, settings, has_scores: true })
}
