//! The fields that shape a reply: tools, the choice among them, and its format.

use rand::distr::{Alphanumeric, SampleString};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::{
    host::{
        api::{error::ApiError, limits},
        error::at_most,
    },
    shared::job::{Answer, Tool},
};

#[derive(Deserialize, ToSchema)]
pub(super) struct ChatTool {
    #[schema(example = "function")]
    r#type: String,
    function: Option<Function>,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct Function {
    /// Up to 128 letters, digits, `_`, `-`, `.` and `:`.
    pub name: String,
    pub description: Option<String>,
    /// A JSON schema.
    #[schema(value_type = Option<Object>)]
    pub parameters: Option<Map<String, Value>>,
    /// Refuse the request if a part of the schema cannot be enforced.
    pub strict: Option<bool>,
}

/// `auto`, `none`, `required`, or a function by name.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected auto, none, required, or a function with a name")]
pub(super) enum ToolChoice {
    Mode(String),
    Named { function: FunctionName },
}

#[derive(Deserialize, ToSchema)]
pub(super) struct FunctionName {
    pub name: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum ResponseFormat {
    Text,
    JsonObject {
        /// As llama-server takes it.
        #[schema(value_type = Option<Object>)]
        schema: Option<Map<String, Value>>,
    },
    JsonSchema {
        json_schema: JsonSchema,
    },
}

/// It is always enforced, whatever `strict` says.
#[derive(Deserialize, ToSchema)]
pub(super) struct JsonSchema {
    #[schema(value_type = Object)]
    schema: Map<String, Value>,
}

impl ResponseFormat {
    pub(super) fn schema(self) -> Option<Value> {
        match self {
            Self::Text => None,
            Self::JsonObject { schema } => Some(schema.map_or(json!({"type": "object"}), Value::from)),
            Self::JsonSchema { json_schema } => Some(json_schema.schema.into()),
        }
    }
}

/// Mistral's templates refuse any other kind of id when it comes back.
pub(super) fn new_call_id() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 9)
}

/// The tools that the model is shown, and what it must answer with.
pub(super) fn validate(
    tools: Vec<Tool>,
    choice: Option<ToolChoice>,
    schema: Option<Value>,
    grammar: Option<String>,
) -> Result<(Vec<Tool>, Answer), ApiError> {
    let schema = schema.map(|schema| schema.to_string());
    for (param, bytes) in [
        ("tools", tools.iter().map(|tool| tool.parameters.len()).sum()),
        ("response_format", schema.as_ref().map_or(0, String::len)),
        ("grammar", grammar.as_ref().map_or(0, String::len)),
    ] {
        at_most(param, bytes, limits::SCHEMA_BYTES, "bytes of rules")?;
    }
    let text = match (schema, grammar.filter(|grammar| !grammar.is_empty())) {
        (Some(_), Some(_)) => {
            return Err(ApiError::invalid("grammar", "cannot be combined with `response_format`"));
        }
        (Some(schema), None) => Answer::Schema(schema),
        (None, grammar) => grammar.map_or(Answer::Free, Answer::Grammar),
    };
    let refuse = |complaint: &str| Err(ApiError::invalid("tool_choice", complaint));
    match choice.unwrap_or_else(|| ToolChoice::Mode("auto".into())) {
        ToolChoice::Named { function } => match tools.iter().position(|tool| tool.name == function.name) {
            None => refuse(&format!("names `{}`, which is not in `tools`", function.name)),
            index => Ok((tools, Answer::Call(index))),
        },
        ToolChoice::Mode(mode) => match mode.as_str() {
            "none" => Ok((Vec::new(), text)),
            "required" if tools.is_empty() => refuse("is `required`, and there are no `tools`"),
            "required" => Ok((tools, Answer::Call(None))),
            "auto" => Ok((tools, text)),
            other => refuse(&format!("must be auto, none, required or a function, not `{other}`")),
        },
    }
}

impl ChatTool {
    pub(super) fn validate(self, earlier: &[Tool]) -> Result<Tool, ApiError> {
        let path = format!("tools[{}]", earlier.len());
        let Some(function) = self.function.filter(|_| self.r#type == "function") else {
            let complaint =
                format!("is of type `{}`, and only a `function` with that field is supported", self.r#type);
            return Err(ApiError::invalid(&path, complaint));
        };
        function.validate(format!("{path}.function"), earlier)
    }
}

impl Function {
    /// `param` is the request field that holds it.
    pub(super) fn validate(self, param: String, earlier: &[Tool]) -> Result<Tool, ApiError> {
        at_most("tools", earlier.len() + 1, limits::TOOLS, "functions or more")?;
        let name = self.name;
        let refuse = |complaint| Err(ApiError::invalid(&format!("{param}.name"), complaint));
        if !(1..=128).contains(&name.len())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.:".contains(c))
        {
            return refuse("must be 1 to 128 letters, digits, `_`, `-`, `.` or `:`");
        }
        if earlier.iter().any(|tool| tool.name == name) {
            return refuse("is the name of an earlier tool too");
        }
        let parameters = self.parameters.filter(|schema| !schema.is_empty());
        Ok(Tool {
            param,
            name,
            description: self.description.unwrap_or_default(),
            parameters: parameters
                .map_or(json!({"type": "object", "properties": {}}), Value::from)
                .to_string(),
            strict: self.strict.unwrap_or(false),
        })
    }
}
