//! The fields that Ollama's requests share: the model, its `options`, and a `format`.

use serde_json::{Value, json};

use crate::{
    host::api::{
        body::{self, Undeclared},
        error::ApiError,
    },
    shared::job::Answer,
};

/// Ollama's clients add this tag to a name that has none.
pub(super) fn without_tag(model: &str) -> &str {
    model.strip_suffix(":latest").unwrap_or(model)
}

/// Puts the `options` among the request's other fields, where they have the names that llama-server gives them.
pub(super) fn flatten(mut fields: Undeclared) -> Result<Undeclared, ApiError> {
    let options: Undeclared = body::from_value(fields.remove("options").unwrap_or(json!({})), "options")?;
    fields.extend(options.into_iter().filter_map(body::settle));
    // To Ollama, 0 is no limit either.
    fields.retain(|name, value| name != "num_predict" || *value != 0);
    if let Some(Value::String(model)) = fields.get_mut("model") {
        model.truncate(without_tag(model).len());
    }
    Ok(fields)
}

pub(super) fn format(format: Option<Value>) -> Result<Answer, ApiError> {
    match format {
        None => Ok(Answer::Free),
        Some(name) if name == "" => Ok(Answer::Free),
        Some(name) if name == "json" => Ok(Answer::Schema(json!({"type": "object"}).to_string())),
        Some(schema @ Value::Object(_)) => Ok(Answer::Schema(schema.to_string())),
        Some(_) => Err(ApiError::invalid("format", "must be `json` or a JSON schema")),
    }
}
