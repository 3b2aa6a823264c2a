//! Goes through the parts of a schema.

use serde_json::Value;

const BY_NAME: [&str; 6] =
    ["properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"];
const IN_LISTS: [&str; 5] = ["anyOf", "oneOf", "allOf", "prefixItems", "items"];
#[rustfmt::skip]
const ALONE: [&str; 11] = [
    "items", "additionalItems", "additionalProperties", "propertyNames", "contains", "not", "if", "then", "else",
    "unevaluatedItems", "unevaluatedProperties",
];

/// Calls `visit` on a schema, and then on every schema within it. Those that are `true` or `false` are passed over.
pub(crate) fn visit_all(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    if !schema.is_object() {
        return;
    }
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match value {
            Value::Object(schemas) if BY_NAME.contains(&keyword.as_str()) => {
                for schema in schemas.values_mut() {
                    visit_all(schema, visit);
                }
            }
            Value::Array(schemas) if IN_LISTS.contains(&keyword.as_str()) => {
                for schema in schemas {
                    visit_all(schema, visit);
                }
            }
            schema if ALONE.contains(&keyword.as_str()) => visit_all(schema, visit),
            _ => {}
        }
    }
}

/// The items of a keyword that takes an array. There are none if it is absent.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
