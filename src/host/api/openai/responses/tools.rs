//! A response's tools, as the functions that a template knows. One in a namespace is shown under both names,
//! joined, and a custom tool as a function of one string.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::host::api::{
    error::ApiError,
    fields::{Function, ToolChoice, Toolbox, Warnings},
};

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct ResponseTool {
    /// `function`, `custom`, or a `namespace` of them. One of any other type is left out, with a warning.
    #[schema(example = "function")]
    r#type: String,
    name: Option<String>,
    description: Option<String>,
    /// A JSON schema.
    parameters: Option<Value>,
    /// The arguments of every finished call validate against the schema.
    strict: Option<bool>,
    /// Of a custom tool: `text`, or a `grammar`. A regular expression is enforced, and Lark only shown to the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    format: Option<Value>,
    /// Of a namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    tools: Option<Vec<ResponseTool>>,
    /// A response repeats these.
    #[serde(flatten)]
    #[schema(ignore)]
    rest: Map<String, Value>,
}

/// `auto`, `none`, `required`, a tool by name, or `allowed_tools`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected auto, none, required, a tool with a name, or allowed_tools")]
pub(super) enum ResponseToolChoice {
    Mode(String),
    Named(NamedResponseTool),
    Allowed { r#type: String, mode: String, tools: Vec<NamedResponseTool> },
}

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct NamedResponseTool {
    r#type: String,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
}

impl ResponseToolChoice {
    pub(super) fn read(self) -> Result<ToolChoice, ApiError> {
        let name = |tool: NamedResponseTool| joined(tool.namespace.as_deref(), &tool.name);
        match self {
            Self::Mode(mode) => ToolChoice::of_mode(&mode),
            Self::Named(tool) => Ok(ToolChoice::Named(name(tool))),
            Self::Allowed { mode, tools, .. } => Ok(ToolChoice::Among {
                names: tools.into_iter().map(name).collect(),
                is_required: mode == "required",
            }),
        }
    }
}

/// A tool as the client knows it.
#[derive(Clone)]
pub(super) struct Callee {
    pub name: String,
    pub namespace: Option<String>,
    pub is_custom: bool,
}

/// By the names that the model is shown.
pub(super) type Callees = HashMap<String, Callee>;

pub(super) fn joined(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or(name.into(), |namespace| format!("{namespace}__{name}"))
}

pub(super) fn read(
    tools: Vec<ResponseTool>,
    warnings: &mut Warnings,
) -> Result<(Toolbox, Callees), ApiError> {
    let mut reader = Reader { toolbox: Toolbox::default(), callees: Callees::new(), warnings };
    for (index, mut tool) in tools.into_iter().enumerate() {
        let path = format!("tools[{index}]");
        match (tool.r#type.as_str(), tool.tools.take()) {
            ("namespace", Some(members)) => {
                for (index, member) in members.into_iter().enumerate() {
                    reader.add(member, Some(&tool), format!("{path}.tools[{index}]"))?;
                }
            }
            _ => reader.add(tool, None, path)?,
        }
    }
    Ok((reader.toolbox, reader.callees))
}

struct Reader<'a> {
    toolbox: Toolbox,
    callees: Callees,
    warnings: &'a mut Warnings,
}

impl Reader<'_> {
    fn add(
        &mut self,
        tool: ResponseTool,
        group: Option<&ResponseTool>,
        path: String,
    ) -> Result<(), ApiError> {
        let is_custom = match tool.r#type.as_str() {
            "function" => false,
            "custom" => true,
            other => return self.warnings.ignore_type(&path, other),
        };
        let own_name = tool.name.ok_or_else(|| ApiError::invalid(&format!("{path}.name"), "is required"))?;
        let namespace = group.and_then(|group| group.name.clone());
        let about = group.and_then(|group| group.description.clone());
        let mut function = Function {
            name: joined(namespace.as_deref(), &own_name),
            description: Some(Vec::from_iter(about.into_iter().chain(tool.description)).join("\n")),
            parameters: tool.parameters,
            strict: tool.strict,
        };
        if is_custom {
            let format = tool.format.unwrap_or_default();
            let mut input = json!({"type": "string"});
            match format["definition"].as_str() {
                Some(regex) if format["syntax"] == "regex" => {
                    input["pattern"] = json!(format!("^(?:{regex})$"))
                }
                Some(lark) => {
                    input["description"] = json!(format!("Text that follows this Lark grammar:\n{lark}"));
                    self.warnings.leave_out(
                        &format!("{path}.format"),
                        "is Lark, which the model is shown but not held to",
                    )?;
                }
                None => {}
            }
            function.strict = Some(input.get("pattern").is_some());
            function.parameters =
                Some(json!({"type": "object", "properties": {"input": input}, "required": ["input"]}));
        }
        self.callees.entry(function.name.clone()).or_insert(Callee { name: own_name, namespace, is_custom });
        self.toolbox.add(function, path, self.warnings)
    }
}
