//! The fields that bind a reply's text, as OpenAI, llama-server, vLLM and GenieX spell them.

use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::{
    host::api::{
        body::{self, Undeclared},
        error::ApiError,
    },
    shared::job::Answer,
};

#[derive(Deserialize, ToSchema)]
pub(super) struct FormatFields {
    response_format: Option<ResponseFormat>,
    /// GenieX's way to ask for a `json_object`.
    enable_json: Option<bool>,
    /// llama-server's way to give a schema.
    json_schema: Option<Value>,
    /// In GBNF. Also read as `grammar_string`.
    #[serde(alias = "grammar_string")]
    grammar: Option<String>,
    structured_outputs: Option<StructuredOutputs>,
    #[serde(flatten)]
    #[schema(ignore)]
    rest: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct ResponseFormat {
    /// `text`, `json_object` or `json_schema`.
    #[schema(default = "text")]
    r#type: Option<String>,
    json_schema: Option<JsonSchema>,
    /// As llama-server takes it.
    schema: Option<Value>,
}

/// It is always enforced, whatever `strict` says.
#[derive(Deserialize, ToSchema)]
struct JsonSchema {
    schema: Value,
}

/// vLLM's. Each of the first four is also read at the top, after `guided_`.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct StructuredOutputs {
    /// A schema, as it is or in a string.
    json: Option<Value>,
    /// It must match the whole reply.
    regex: Option<String>,
    /// The reply is one of these.
    choice: Option<Vec<String>>,
    /// In GBNF.
    grammar: Option<String>,
    json_object: Option<bool>,
}

impl FormatFields {
    /// Takes its own fields out of those that a route has not read itself.
    pub(super) fn take(fields: &mut Undeclared) -> Result<Answer, ApiError> {
        for name in ["json", "regex", "choice", "grammar"] {
            if let Some(value) = fields.remove(&format!("guided_{name}")) {
                let outputs = fields.entry("structured_outputs".into()).or_insert(json!({}));
                outputs.as_object_mut().and_then(|outputs| outputs.insert(name.into(), value));
            }
        }
        let own: Self = body::from_fields(std::mem::take(fields))?;
        *fields = own.rest;
        let outputs = own.structured_outputs.unwrap_or_default();
        let any_object =
            (own.enable_json == Some(true) || outputs.json_object == Some(true)).then(any_object);
        let format = own.response_format.map_or(Ok(any_object), ResponseFormat::schema)?;
        let schema =
            |schema: Value| Answer::Schema(schema.as_str().map_or_else(|| schema.to_string(), String::from));
        let one_of =
            |texts: Vec<String>| Vec::from_iter(texts.iter().map(|text| regex::escape(text))).join("|");
        let grammar = |text: String| (!text.is_empty()).then_some(Answer::Grammar(text));
        let rules = [
            ("response_format", format.map(schema)),
            ("json_schema", own.json_schema.map(schema)),
            ("grammar", own.grammar.and_then(grammar)),
            ("structured_outputs.json", outputs.json.map(schema)),
            ("structured_outputs.regex", outputs.regex.map(Answer::Regex)),
            ("structured_outputs.choice", outputs.choice.map(one_of).map(Answer::Regex)),
            ("structured_outputs.grammar", outputs.grammar.and_then(grammar)),
        ];
        let mut rules = rules.into_iter().filter_map(|(param, rule)| Some((param, rule?)));
        match (rules.next(), rules.next()) {
            (Some((first, _)), Some((second, _))) => {
                Err(ApiError::invalid(second, format_args!("cannot be combined with `{first}`")))
            }
            (rule, _) => Ok(rule.map_or(Answer::Free, |(_, rule)| rule)),
        }
    }
}

fn any_object() -> Value {
    json!({"type": "object"})
}

impl ResponseFormat {
    fn schema(self) -> Result<Option<Value>, ApiError> {
        let schema = self.json_schema.map(|given| given.schema).or(self.schema);
        match self.r#type.as_deref() {
            None => Ok(schema),
            Some("text") => Ok(None),
            Some("json_object") => Ok(Some(schema.unwrap_or_else(any_object))),
            Some("json_schema") if schema.is_some() => Ok(schema),
            Some("json_schema") => Err(ApiError::invalid("response_format.json_schema", "is required")),
            Some(other) => Err(ApiError::invalid(
                "response_format.type",
                format_args!("must be text, json_object or json_schema, not `{other}`"),
            )),
        }
    }
}
