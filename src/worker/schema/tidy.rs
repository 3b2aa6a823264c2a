//! Rewrites a schema as programs really emit it into standard JSON Schema of the same meaning.

use serde_json::{Value, json};

use super::walk::visit_all;

/// Null stands for an absent keyword, as where JavaScript wrote a bound of infinity. Only these can really be null.
const MAY_BE_NULL: [&str; 2] = ["const", "default"];

pub(crate) fn tidy(schema: &mut Value) {
    visit_all(schema, &mut |schema| {
        let Some(keywords) = schema.as_object_mut() else { return };
        keywords.retain(|keyword, value| !says_nothing(keyword, value));
        if let Some(names) = keywords.get_mut("type") {
            match names {
                Value::Array(names) => names.iter_mut().for_each(standardise_type),
                name => standardise_type(name),
            }
        }
        // OpenAPI 3.0 has its own way to allow null.
        if schema["nullable"] == true && schema["type"].is_string() && schema["type"] != "null" {
            schema["type"] = json!([schema["type"], "null"]);
        }
    });
}

fn says_nothing(keyword: &str, value: &Value) -> bool {
    match keyword {
        _ if value.is_null() => !MAY_BE_NULL.contains(&keyword),
        "type" => value == "any" || value == "",
        // Draft 3 had it on the property, and later drafts ignore that.
        "required" => value.is_boolean(),
        "uniqueItems" => value == false,
        "propertyNames" => *value == json!({"type": "string"}) || value == true,
        // PHP and Lua write an empty object so.
        "properties" => *value == json!([]),
        _ => false,
    }
}

/// Google's clients write the names in capitals, and some Python ones write those of Python.
fn standardise_type(name: &mut Value) {
    let Some(lower) = name.as_str().map(str::to_ascii_lowercase) else { return };
    *name = match lower.as_str() {
        "str" => "string",
        "int" => "integer",
        "float" => "number",
        "bool" => "boolean",
        "list" => "array",
        "dict" => "object",
        standard => standard,
    }
    .into();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dialects_become_the_standard_and_a_property_may_have_a_keywords_name() {
        let mut schema = json!({"type": "OBJECT", "description": null, "properties": {
            "type": {"type": "float", "nullable": true, "maximum": null, "default": null, "required": true},
            "uniqueItems": {"type": "any", "const": null},
        }});
        tidy(&mut schema);
        let properties = json!({
            "type": {"type": ["number", "null"], "nullable": true, "default": null},
            "uniqueItems": {"const": null},
        });
        assert_eq!(schema, json!({"type": "object", "properties": properties}));
    }
}
