//! JSON schemas: compiling one for llguidance, and what of a tool's llama.cpp's grammars can hold.

use std::sync::{Arc, LazyLock};

use llama_cpp_2::{token::LlamaToken, token_type::LlamaTokenAttr};
use llguidance::{
    Matcher, ParserFactory,
    api::TopLevelGrammar,
    toktrie::{ApproximateTokEnv, TokEnv, TokRxInfo, TokTrie},
};
use serde_json::{Map, Value, json};

use crate::{llama::Model, protocol::Token};

/// A model's tokens, by their text. It takes a moment to make, and there must be an end token.
pub(crate) fn token_trie(model: &Model, end_tokens: &[Token]) -> anyhow::Result<TokEnv> {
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
        let mut schema: Map<String, Value> = serde_json::from_str(schema)?;
        // With free white space, small models fill their whole reply with it. This also overrules a
        // client's own options, by which keywords could be ignored.
        let options = json!({"whitespace_flexible": false, "item_separator": ", ", "key_separator": ": "});
        schema.insert("x-guidance".into(), options);
        Ok(Matcher::new(Ok(self.0.create_parser(TopLevelGrammar::from_json_schema(schema.into()))?)))
    }
}

/// The error names the keyword that cannot be enforced.
pub(super) fn check(schema: &str) -> anyhow::Result<()> {
    static BYTES: LazyLock<Schemas> = LazyLock::new(|| {
        Schemas::new(&ApproximateTokEnv::single_byte_env()).expect("bytes are a vocabulary")
    });
    BYTES.compile(schema).map(drop)
}

/// The longest repetition that llama.cpp's grammars are sure to take.
const LONGEST: u64 = 1000;

/// Takes out of a tool's schema every keyword that llama.cpp's grammars would ignore or choke on.
/// Gives their paths.
pub(super) fn prune(schema: &mut Value, path: &str) -> Vec<String> {
    let Some(keywords) = schema.as_object_mut() else { return Vec::new() };
    let (whole, mut pruned) = (keywords.clone(), Vec::new());
    keywords.retain(|keyword, value| {
        let path = format!("{path}.{keyword}");
        let is_held = is_held(keyword, value, &whole);
        match (keyword.as_str(), value) {
            _ if !is_held => pruned.push(path),
            ("properties" | "$defs" | "definitions", Value::Object(schemas)) => {
                pruned.extend(
                    schemas.iter_mut().flat_map(|(name, schema)| prune(schema, &format!("{path}.{name}"))),
                );
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(schemas)) => {
                pruned.extend(
                    (0..).zip(schemas).flat_map(|(index, schema)| prune(schema, &format!("{path}[{index}]"))),
                );
            }
            ("items" | "additionalProperties", schema) => pruned.extend(prune(schema, &path)),
            _ => {}
        }
        is_held
    });
    pruned
}

/// Takes the constraints off those of a tool's parameters that are strings.
pub(super) fn loosen_strings(properties: &mut Value) {
    let schemas =
        properties.as_object_mut().into_iter().flatten().filter(|(_, schema)| schema["type"] == "string");
    for keywords in schemas.filter_map(|(_, schema)| schema.as_object_mut()) {
        keywords.retain(|keyword, _| {
            !["enum", "const", "format", "minLength", "maxLength"].contains(&keyword.as_str())
        });
    }
}

fn is_held(keyword: &str, value: &Value, schema: &Map<String, Value>) -> bool {
    let has = |other| schema.contains_key(other);
    match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
            schema.get("type").is_some_and(|kind| kind == "integer") && value.is_i64()
        }
        "minLength" | "maxLength" => value.as_u64().is_some_and(|length| length <= LONGEST) && !has("format"),
        "minItems" | "maxItems" => value.as_u64().is_some_and(|length| length <= LONGEST),
        "format" => ["date", "time", "date-time", "uuid"].iter().any(|format| value == format),
        "$ref" => value.as_str().is_some_and(|target| target.starts_with("#/")),
        "uniqueItems" => value == false,
        "pattern"
        | "multipleOf"
        | "not"
        | "if"
        | "then"
        | "else"
        | "contains"
        | "minContains"
        | "maxContains"
        | "minProperties"
        | "maxProperties"
        | "patternProperties"
        | "propertyNames"
        | "dependencies"
        | "dependentRequired"
        | "dependentSchemas"
        | "unevaluatedItems"
        | "unevaluatedProperties" => false,
        _ => true,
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

    #[test]
    fn pruning_tells_a_keyword_from_a_property_of_its_name() {
        let code = json!({"type": "string", "pattern": "\\d", "maxLength": 50000, "minLength": 1});
        let mut schema =
            json!({"properties": {"pattern": {"anyOf": [code]}, "n": {"type": "integer", "minimum": 0}}});
        let at = |keyword| format!("p.properties.pattern.anyOf[0].{keyword}");
        assert_eq!(prune(&mut schema, "p"), ["pattern", "maxLength"].map(at));
        assert_eq!(schema["properties"]["pattern"], json!({"anyOf": [{"type": "string", "minLength": 1}]}));
    }
}
