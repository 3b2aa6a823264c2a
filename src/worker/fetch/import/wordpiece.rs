//! BERT's tokenizer, from `tokenizer.json`.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    error::cannot_import,
    gguf::{Value, metadata},
    tokenizer::{Piece, Tokenizer, kind},
};
use crate::shared::store::{StoreError, error::At};

pub(super) fn read(json: &Json) -> Result<Tokenizer, StoreError> {
    let normalizer = &json["normalizer"];
    if normalizer["type"] != "BertNormalizer" || json["model"]["continuing_subword_prefix"] != "##" {
        return Err(cannot_import("this tokenizer: how it splits text is not known"));
    }
    let ids = HashMap::<String, u32>::deserialize(&json["model"]["vocab"]).at("tokenizer.json".as_ref())?;
    let lowercase = normalizer["lowercase"] != false;
    let mut settings = metadata([
        ("model", Value::Text("bert".into())),
        ("normalizer.lowercase", Value::Bool(lowercase)),
        ("normalizer.strip_accents", Value::Bool(normalizer["strip_accents"].as_bool().unwrap_or(lowercase))),
    ]);
    // The misspelling is GGUF's.
    for (key, text) in [("bos_token_id", "[CLS]"), ("seperator_token_id", "[SEP]")] {
        let id = ids.get(text).ok_or_else(|| cannot_import(format!("a tokenizer with no `{text}`")))?;
        settings.push((key.into(), Value::U32(*id)));
    }
    let added = json["added_tokens"].as_array().into_iter().flatten();
    let special =
        Vec::from_iter(added.filter(|token| token["special"] == true).map(|token| &token["content"]));
    // WordPiece marks the pieces that go on with a word. llama.cpp marks those that begin one.
    let piece = |(text, id): (String, u32)| {
        let (text, kind) = match text.strip_prefix("##") {
            _ if special.iter().any(|special| **special == *text) => (text, kind::CONTROL),
            Some(rest) => (rest.into(), kind::NORMAL),
            None => (format!("▁{text}"), kind::NORMAL),
        };
        (id, Piece { text, kind, score: 0.0 })
    };
    Ok(Tokenizer { pieces: ids.into_iter().map(piece).collect(), settings, has_scores: false })
}
