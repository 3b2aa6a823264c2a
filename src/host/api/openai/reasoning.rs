//! The fields that turn reasoning on and off, and reach the model's template.

use serde_json::{Map, Value};

use crate::host::api::error::ApiError;

/// Whether the model is to reason, if the request says, and the JSON of the template's further variables.
pub(super) fn validate(
    effort: Option<String>,
    enable_think: Option<bool>,
    variables: Option<Map<String, Value>>,
) -> Result<(Option<bool>, String), ApiError> {
    let mut variables = variables.unwrap_or_default();
    if let Some(name) =
        ["messages", "tools", "add_generation_prompt"].into_iter().find(|name| variables.contains_key(*name))
    {
        return Err(ApiError::invalid("chat_template_kwargs", format_args!("cannot replace `{name}`")));
    }
    let think = match variables.remove("enable_thinking") {
        Some(Value::Bool(think)) => Some(think),
        Some(_) => {
            return Err(ApiError::invalid("chat_template_kwargs.enable_thinking", "must be true or false"));
        }
        None => match effort.as_deref() {
            Some("none") => Some(false),
            None | Some("") => enable_think,
            Some(_) => enable_think.or(Some(true)),
        },
    };
    let effort = effort.filter(|effort| !["", "none"].contains(&effort.as_str()));
    variables.extend(effort.map(|effort| ("reasoning_effort".into(), effort.into())));
    Ok((think, Value::from(variables).to_string()))
}
