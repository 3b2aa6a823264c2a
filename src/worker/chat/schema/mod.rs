//! JSON schemas: holding a reply to one, and checking the result.
//!
//! A response format is enforced by llguidance, and a tool's parameters by llama.cpp's grammars.
//! Neither is exact, so a finished reply is also validated.

mod calendar;
mod document;
mod matcher;
mod parameters;
mod validator;

use serde_json::Value;

pub(crate) use self::matcher::{Schemas, token_trie};
pub(super) use self::{
    matcher::check,
    parameters::{LOOSENINGS, Lowered, put_required_first},
    validator::Validator,
};

/// Calls `visit` on a schema, and then on every schema within it.
fn visit_all(schema: &mut Value, visit: &impl Fn(&mut Value)) {
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(schemas)) => {
                schemas.values_mut().for_each(|schema| visit_all(schema, visit));
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(|schema| visit_all(schema, visit));
            }
            ("items" | "additionalItems" | "additionalProperties", schema) => visit_all(schema, visit),
            _ => {}
        }
    }
}

/// The items of a keyword that takes an array. There are none if it is absent.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
