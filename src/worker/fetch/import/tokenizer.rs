//! What every kind of tokenizer is read into.

use serde::Deserialize;

use super::gguf::Metadata;

/// The kinds of token, by the numbers that GGUF and SentencePiece give them.
pub(super) mod kind {
    pub(in crate::worker::fetch::import) const NORMAL: i32 = 1;
    pub(in crate::worker::fetch::import) const CONTROL: i32 = 3;
    pub(in crate::worker::fetch::import) const USER_DEFINED: i32 = 4;
    pub(in crate::worker::fetch::import) const UNUSED: i32 = 5;
    pub(in crate::worker::fetch::import) const BYTE: i32 = 6;
}

#[derive(Debug, Clone)]
pub(super) struct Piece {
    pub text: String,
    pub kind: i32,
    pub score: f32,
}

#[derive(Debug, Deserialize)]
pub(super) struct AddedToken {
    pub content: String,
    #[serde(default)]
    pub special: bool,
}

impl AddedToken {
    /// Some tokenizers fail to mark their control tokens, so the usual brackets count as a mark.
    pub(super) fn piece(&self) -> Piece {
        let text = &self.content;
        let bracketed = [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")];
        let control = self.special
            || bracketed.iter().any(|(open, close)| text.starts_with(open) && text.ends_with(close))
            || ["<pad>", "<mask>"].contains(&text.as_str());
        let (text, kind) = if control {
            (text.clone(), kind::CONTROL)
        } else {
            (text.replace('▁', " "), kind::USER_DEFINED)
        };
        Piece { text, kind, score: -1000.0 }
    }
}

/// What one kind of tokenizer gives.
pub(super) struct Tokenizer {
    /// Each piece with its id. A later piece replaces an earlier one.
    pub pieces: Vec<(u32, Piece)>,
    /// Keys that follow `tokenizer.ggml.`.
    pub settings: Metadata,
    pub has_scores: bool,
}
