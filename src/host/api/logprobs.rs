//! Log-probabilities, as chats and responses give them.

use serde::Serialize;
use utoipa::ToSchema;

use crate::shared::job::Logprobs;

/// The model's own, before any bias, penalty, mask or temperature.
#[derive(Clone, Serialize, ToSchema)]
pub(super) struct TokenLogprobs {
    #[serde(flatten)]
    #[schema(inline)]
    chosen: Logprob,
    /// The likeliest first.
    top_logprobs: Vec<Logprob>,
}

#[derive(Clone, Serialize, ToSchema)]
struct Logprob {
    /// A part of a character reads as U+FFFD.
    token: String,
    logprob: f32,
    #[schema(value_type = Vec<u32>)]
    bytes: Vec<u8>,
}

impl From<(Vec<u8>, f32)> for Logprob {
    fn from((bytes, logprob): (Vec<u8>, f32)) -> Self {
        Self { token: String::from_utf8_lossy(&bytes).into_owned(), logprob, bytes }
    }
}

pub(super) fn to_wire(tokens: Vec<Logprobs>) -> Vec<TokenLogprobs> {
    let convert = |Logprobs { bytes, logprob, top }| {
        Some(TokenLogprobs {
            chosen: (bytes, logprob?).into(),
            top_logprobs: top.into_iter().map(Into::into).collect(),
        })
    };
    tokens.into_iter().filter_map(convert).collect()
}
