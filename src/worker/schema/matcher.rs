//! Compiles a response format's schema for llguidance.

use std::sync::{Arc, LazyLock};

use llama_cpp_2::{token::LlamaToken, token_type::LlamaTokenAttr};
use llguidance::{
    Matcher, ParserFactory,
    api::TopLevelGrammar,
    toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie},
};
use serde_json::{Value, json};

use super::{calendar, document::Document, walk::visit_all};
use crate::{shared::job::Token, worker::llama::GgufModel};

/// A model's tokens, by their text. It takes a moment to make, and there must be an end token.
pub(crate) fn token_trie(model: &GgufModel, end_tokens: &[Token]) -> anyhow::Result<TokEnv> {
    let vocabulary = model.vocab();
    // Markers such as `</think>` are kept out, even of strings: the reply's parser would act on them.
    let word = |token: LlamaToken| {
        let is_marker =
            vocabulary.attr(token).intersects(LlamaTokenAttr::Control | LlamaTokenAttr::UserDefined);
        match vocabulary.token_to_piece(token, false, None) {
            piece
                if piece.is_empty()
                    || end_tokens.contains(&token.0)
                    || is_marker && piece.starts_with(b"<") =>
            {
                [&[TokTrie::SPECIAL_TOKEN_MARKER], format!("<[{}]>", token.0).as_bytes()].concat()
            }
            piece => piece,
        }
    };
    let words: Vec<Vec<u8>> = vocabulary.tokens().map(word).collect();
    let ends: Vec<u32> = end_tokens.iter().map(|&token| token as u32).collect();
    let end = *ends.first().ok_or_else(|| anyhow::anyhow!("the model has no end token"))?;
    let trie = TokTrie::from(&TokRxInfo::new(words.len() as u32, end), &words).with_eos_tokens(&ends);
    Ok(Arc::new(ApproximateTokEnv::new(trie)))
}

/// Compiles schemas for one vocabulary.
pub(crate) struct Schemas(ParserFactory);

impl Schemas {
    pub(crate) fn new(tokens: &TokEnv) -> anyhow::Result<Self> {
        // With no slices of the vocabulary: they are slow to make, and speed up only masks, which are rare.
        let mut factory = ParserFactory::new(tokens, Default::default(), &[])?;
        factory.quiet();
        Ok(Self(factory))
    }

    pub(crate) fn compile(&self, schema: &str) -> anyhow::Result<Matcher> {
        let mut schema: Value = serde_json::from_str(schema)?;
        visit_all(&mut schema, &|schema| {
            let pattern = schema["format"].as_str().and_then(calendar::pattern);
            if let Some(pattern) = pattern.filter(|_| schema.get("pattern").is_none()) {
                schema["pattern"] = pattern.into();
            }
        });
        // These overrule a client's own options, by which keywords could be ignored.
        schema["x-guidance"] = json!({
            // With free white space, small models fill their whole reply with it.
            "whitespace_flexible": false,
            "item_separator": ", ",
            "key_separator": ": ",
            // llguidance has its own proof that `oneOf` means `anyOf`, but that stops at a `$ref`.
            "coerce_one_of": Document::new(&schema).are_all_exclusive(&schema),
        });
        Ok(Matcher::new(Ok(self.0.create_parser(TopLevelGrammar::from_json_schema(schema))?)))
    }
}

/// The error names the keyword that cannot be enforced.
pub(crate) fn check(schema: &str) -> anyhow::Result<()> {
    static BYTES: LazyLock<Schemas> = LazyLock::new(|| {
        Schemas::new(&ApproximateTokEnv::single_byte_env()).expect("bytes are a vocabulary")
    });
    match BYTES.compile(schema) {
        // That message advises an option which a client cannot set.
        Err(error) if error.to_string().contains("coerce_one_of") => {
            anyhow::bail!(
                "a value may fit more than one branch of a `oneOf`; make them exclusive, or use `anyOf`"
            )
        }
        compiled => compiled.map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_keyword_that_cannot_be_enforced_is_named_even_if_the_client_asks_for_leniency() {
        let schema = json!({"type": "array", "uniqueItems": true, "x-guidance": {"lenient": true}});
        assert!(check(&schema.to_string()).unwrap_err().to_string().contains("uniqueItems"));
        check(r#"{"type": "string", "pattern": "\\d", "maxLength": 50000}"#).unwrap();
    }
}
