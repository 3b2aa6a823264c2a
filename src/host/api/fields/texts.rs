//! A field that takes one text or several, each as a string or as token ids.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    host::api::error::ApiError,
    shared::job::{PromptInput, Token},
};

#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected a string, an array of token ids, or an array of either")]
pub(crate) enum Texts {
    Text(String),
    Strings(Vec<String>),
    Tokens(Vec<i32>),
    Lists(Vec<Vec<i32>>),
}

impl Texts {
    /// From 1 to `most` inputs. Each is made from the name of its field, and a string or token ids.
    pub(crate) fn inputs(
        self,
        param: &str,
        most: usize,
        of_text: fn(String, String) -> PromptInput,
        of_tokens: fn(String, Vec<Token>) -> PromptInput,
    ) -> Result<Vec<PromptInput>, ApiError> {
        let params = (0..).map(|index| format!("{param}[{index}]"));
        let inputs: Vec<_> = match self {
            Self::Text(text) => vec![of_text(param.into(), text)],
            Self::Tokens(tokens) => vec![of_tokens(param.into(), tokens)],
            Self::Strings(texts) => params.zip(texts).map(|(param, text)| of_text(param, text)).collect(),
            Self::Lists(lists) => params.zip(lists).map(|(param, tokens)| of_tokens(param, tokens)).collect(),
        };
        if !(1..=most).contains(&inputs.len()) {
            return Err(ApiError::invalid(
                param,
                format_args!("takes from 1 to {most} texts, not {}", inputs.len()),
            ));
        }
        Ok(inputs)
    }
}
