//! SentencePiece tokenizers, from `tokenizer.model`: Llama 2 and its descendants.

use std::{collections::BTreeMap, fs};

use prost::Message;
use serde::Deserialize;
use serde_json::Value as Json;

use super::{
    Checkpoint,
    gguf::{Value, metadata},
    tokenizer::{AddedToken, Piece, Tokenizer, kind},
};
use crate::shared::store::{StoreError, error::At};

const FILE: &str = "tokenizer.model";

#[derive(Message)]
struct ModelProto {
    #[prost(message, repeated, tag = 1)]
    pieces: Vec<PieceProto>,
}

#[derive(Message)]
struct PieceProto {
    #[prost(string, tag = 1)]
    text: String,
    #[prost(float, tag = 2)]
    score: f32,
    #[prost(int32, optional, tag = 3)]
    kind: Option<i32>,
}

pub(super) fn read(checkpoint: &Checkpoint, settings: &Json) -> Result<Tokenizer, StoreError> {
    let path = checkpoint.path(FILE)?;
    let model = ModelProto::decode(&*fs::read(path).at(path)?).at(FILE.as_ref())?;
    let piece = |piece: PieceProto| {
        // The model's own user-defined pieces take part in merging, unlike tokens added later.
        let kind = piece.kind.filter(|&kind| kind != kind::USER_DEFINED).unwrap_or(kind::NORMAL);
        Piece { text: piece.text, kind, score: piece.score }
    };
    let mut pieces: Vec<_> = (0..).zip(model.pieces.into_iter().map(piece)).collect();

    let listed: BTreeMap<String, u32> = checkpoint.json("added_tokens.json")?.unwrap_or_default();
    pieces
        .extend(listed.into_iter().map(|(content, id)| (id, AddedToken { content, special: false }.piece())));
    let described = Option::<BTreeMap<u32, AddedToken>>::deserialize(&settings["added_tokens_decoder"]);
    let described = described.at("tokenizer_config.json".as_ref())?.unwrap_or_default();
    pieces.extend(described.into_iter().map(|(id, token)| (id, token.piece())));

    let settings = metadata([("model", Value::Text("llama".into())), ("pre", Value::Text("default".into()))]);
    Ok(Tokenizer { pieces, settings, has_scores: true })
}
