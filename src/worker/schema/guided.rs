//! Rewrites a schema into one that llguidance enforces: exactly if that can be done, and otherwise nearly.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value, json};

use super::{Validator, calendar, document::Document, matcher::check, pattern, walk::visit_all};
use crate::shared::job::Guide;

/// What no grammar of llguidance says.
#[rustfmt::skip]
const BEYOND_GRAMMARS: [&str; 14] = [
    "uniqueItems", "contains", "minContains", "maxContains", "propertyNames", "not", "if", "then", "else",
    "dependencies", "dependentRequired", "dependentSchemas", "unevaluatedItems", "unevaluatedProperties",
];
const KNOWN_FORMATS: [&str; 10] =
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"];
/// The standard's other formats, which the validator checks. Any further one is only an annotation.
#[rustfmt::skip]
const VALIDATED_FORMATS: [&str; 9] = [
    "idn-email", "idn-hostname", "iri", "iri-reference", "uri-reference", "uri-template", "json-pointer",
    "relative-json-pointer", "regex",
];

/// Takes what it can out of one schema, and names the keywords that it changed.
type Loosening = fn(&mut Map<String, Value>) -> Vec<&'static str>;

/// They are applied one after another until the schema compiles, so that as much as possible stays enforced.
const LOOSENINGS: [Loosening; 5] =
    [drop_what_no_grammar_says, merge_branches, drop_counts, drop_odd_patterns, drop_pattern_properties];

pub(crate) struct Guided {
    /// It has llguidance's options in it.
    pub schema: Value,
    /// The keywords that it leaves to the validation of the finished reply.
    pub unenforced: BTreeSet<&'static str>,
}

impl Guided {
    /// It is an error if no value fits the schema, or if a reply could neither be held to it nor validated.
    pub(crate) fn new(original: &Value) -> Result<Self> {
        let mut schema = if original.is_object() { original.clone() } else { json!({"allOf": [original]}) };
        let mut unenforced = BTreeSet::new();
        let document = Document::new(original);
        let mut circle = None;
        visit_all(&mut schema, &mut |schema| {
            if schema["$ref"].is_string() && document.is_circular(schema) {
                circle = schema["$ref"].as_str().map(String::from);
            }
            // llguidance refuses these, which only annotate.
            schema.as_object_mut().map(|keywords| remove(keywords, &["deprecated", "contentSchema"]));
            restate_names(original, schema);
            unenforced.extend(restate_format(schema));
        });
        if let Some(reference) = circle {
            bail!("the reference `{reference}` leads only back to itself");
        }
        // These overrule a client's own options, by which keywords could be ignored.
        schema["x-guidance"] = json!({
            // With free white space, small models fill their whole reply with it.
            "whitespace_flexible": false,
            "item_separator": ", ",
            "key_separator": ": ",
            // llguidance has its own proof that `oneOf` means `anyOf`, but that stops at a `$ref`.
            "coerce_one_of": Document::new(&schema).are_all_exclusive(&schema),
        });

        let mut loosenings = LOOSENINGS.into_iter();
        while let Err(error) = check(&Guide::Schema(schema.to_string())) {
            let changed = loosenings.find_map(|loosen| {
                let mut changed = Vec::new();
                visit_all(&mut schema, &mut |schema| {
                    changed.extend(schema.as_object_mut().into_iter().flat_map(loosen))
                });
                (!changed.is_empty()).then_some(changed)
            });
            unenforced.extend(changed.ok_or(error)?);
        }
        ensure!(unenforced.is_empty() || Validator::new(original).is_some(), "it is not a valid JSON Schema");
        Ok(Self { schema, unenforced })
    }
}

/// Gives `format` if that is left to the validator.
fn restate_format(schema: &mut Value) -> Option<&'static str> {
    let format = schema["format"].as_str()?.to_owned();
    if let Some(pattern) = calendar::pattern(&format).filter(|_| schema.get("pattern").is_none()) {
        schema["pattern"] = pattern.into();
    }
    if !KNOWN_FORMATS.contains(&format.as_str()) {
        schema.as_object_mut()?.shift_remove("format");
    }
    VALIDATED_FORMATS.contains(&format.as_str()).then_some("format")
}

/// Says with other keywords that a map's keys come from a list or match a pattern.
fn restate_names(root: &Value, schema: &mut Value) -> Option<()> {
    let names = schema.get("propertyNames")?;
    let names = Document::new(root).target(names).unwrap_or(names).clone();
    let keywords = schema.as_object_mut()?;
    let mut constraints = names
        .as_object()?
        .iter()
        .filter(|(key, _)| !["type", "title", "description"].contains(&key.as_str()));
    let (only, None) = (constraints.next()?, constraints.next()) else { return None };
    if keywords.contains_key("properties") || keywords.contains_key("patternProperties") {
        return None;
    }
    let values = keywords.get("additionalProperties").cloned().unwrap_or(json!(true));
    let (keyword, keys) = match (only.0.as_str(), only.1) {
        ("enum", Value::Array(keys)) => ("properties", Vec::from_iter(keys.iter().filter_map(Value::as_str))),
        ("pattern", Value::String(pattern)) => ("patternProperties", vec![pattern.as_str()]),
        _ => return None,
    };
    // Each key gets a copy of the values' schema.
    (keys.len() * values.to_string().len() < 1 << 16).then_some(())?;
    keywords.insert(keyword.into(), keys.into_iter().map(|key| (key, values.clone())).collect());
    keywords.insert("additionalProperties".into(), json!(false));
    keywords.shift_remove("propertyNames").map(drop)
}

fn remove(keywords: &mut Map<String, Value>, unwanted: &[&'static str]) -> Vec<&'static str> {
    unwanted.iter().copied().filter(|keyword| keywords.shift_remove(*keyword).is_some()).collect()
}

fn drop_what_no_grammar_says(keywords: &mut Map<String, Value>) -> Vec<&'static str> {
    let mut changed = remove(keywords, &BEYOND_GRAMMARS);
    if let Some(Value::String(pattern)) = keywords.get_mut("pattern") {
        let wider = pattern::without_assertions(pattern);
        changed.extend((wider != *pattern).then_some("pattern"));
        *pattern = wider;
    }
    changed
}

fn merge_branches(keywords: &mut Map<String, Value>) -> Vec<&'static str> {
    let Some(option) = keywords.get_mut("x-guidance").and_then(|options| options.get_mut("coerce_one_of"))
    else {
        return Vec::new();
    };
    Vec::from_iter((std::mem::replace(option, json!(true)) == false).then_some("oneOf"))
}

fn drop_counts(keywords: &mut Map<String, Value>) -> Vec<&'static str> {
    remove(keywords, &["minProperties", "maxProperties"])
}

fn drop_odd_patterns(keywords: &mut Map<String, Value>) -> Vec<&'static str> {
    let is_odd = |pattern: &Value| check(&Guide::Schema(json!({"pattern": pattern}).to_string())).is_err();
    if keywords.get("pattern").is_some_and(is_odd) { remove(keywords, &["pattern"]) } else { Vec::new() }
}

fn drop_pattern_properties(keywords: &mut Map<String, Value>) -> Vec<&'static str> {
    if !keywords.contains_key("patternProperties") {
        return Vec::new();
    }
    remove(keywords, &["patternProperties", "additionalProperties"])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unenforced(schema: Value) -> Vec<&'static str> {
        Vec::from_iter(Guided::new(&schema).unwrap().unenforced)
    }

    #[test]
    fn what_a_grammar_can_say_is_enforced_whole() {
        for schema in [
            json!(true),
            json!({"type": "string", "pattern": "\\d", "maxLength": 50000, "format": "password"}),
            json!({"type": "object", "propertyNames": {"enum": ["a", "b"]}, "additionalProperties": {"type": "null"}}),
            json!({"type": "integer", "deprecated": true}),
        ] {
            assert_eq!(unenforced(schema.clone()), [""; 0], "{schema}");
        }
    }

    #[test]
    fn the_rest_is_named_even_if_the_client_asks_for_leniency() {
        for (schema, keyword) in [
            (json!({"type": "array", "uniqueItems": true, "x-guidance": {"lenient": true}}), "uniqueItems"),
            (json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}), "oneOf"),
            (json!({"type": "string", "pattern": "^(?!a)[a-c]$"}), "pattern"),
            (json!({"type": "string", "pattern": "^(a|b)\\1$"}), "pattern"),
        ] {
            assert_eq!(unenforced(schema.clone()), [keyword], "{schema}");
        }
    }

    #[test]
    fn a_schema_that_nothing_fits_or_that_lacks_a_definition_is_an_error() {
        for schema in [
            json!(false),
            json!({"$ref": "#/$defs/gone"}),
            json!({"type": "integer", "minimum": 2, "maximum": 1}),
        ] {
            assert!(Guided::new(&schema).is_err(), "{schema}");
        }
    }
}
