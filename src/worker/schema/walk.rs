//! Goes through the parts of a schema.

use serde_json::Value;

/// Calls `visit` on a schema, and then on every schema within it.
pub(super) fn visit_all(schema: &mut Value, visit: &impl Fn(&mut Value)) {
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(schemas)) => {
                for schema in schemas.values_mut() {
                    visit_all(schema, visit);
                }
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(schemas)) => {
                for schema in schemas.iter_mut() {
                    visit_all(schema, visit);
                }
            }
            ("items" | "additionalItems" | "additionalProperties", schema) => visit_all(schema, visit),
            _ => {}
        }
    }
}

/// The items of a keyword that takes an array. There are none if it is absent.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
