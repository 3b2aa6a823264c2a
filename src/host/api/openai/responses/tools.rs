//! A response's tools. A template knows no namespaces, so a function in one is shown under both names, joined.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    host::api::{
        error::ApiError,
        openai::tools::{Function, FunctionName, ToolChoice},
    },
    shared::job::Tool,
};

#[derive(Serialize, Deserialize, ToSchema)]
pub(super) struct ResponseTool {
    /// `function`, or a `namespace` of them.
    #[schema(example = "function")]
    r#type: String,
    name: Option<String>,
    description: Option<String>,
    /// A JSON schema.
    #[schema(value_type = Option<Object>)]
    parameters: Option<Map<String, Value>>,
    /// Refuse the request if a part of the schema cannot be enforced.
    strict: Option<bool>,
    /// Of a namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(no_recursion)]
    tools: Option<Vec<ResponseTool>>,
    /// A `web_search` tool with this false is accepted, and left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    external_web_access: Option<bool>,
}

/// `auto`, `none`, `required`, or a function by name.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected auto, none, required, or a function with a name")]
pub(super) enum ResponseToolChoice {
    Mode(String),
    Named {
        r#type: String,
        name: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
    },
}

impl From<ResponseToolChoice> for ToolChoice {
    fn from(choice: ResponseToolChoice) -> Self {
        match choice {
            ResponseToolChoice::Mode(mode) => Self::Mode(mode),
            ResponseToolChoice::Named { name, namespace, .. } => {
                Self::Named { function: FunctionName { name: joined(namespace.as_deref(), &name) } }
            }
        }
    }
}

/// The namespace and the name behind each joined name.
pub(super) type Namespaces = HashMap<String, (String, String)>;

pub(super) fn joined(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or(name.into(), |namespace| format!("{namespace}__{name}"))
}

#[derive(Default)]
pub(super) struct Toolbox {
    pub tools: Vec<Tool>,
    pub namespaces: Namespaces,
    pub warnings: Vec<String>,
}

impl Toolbox {
    pub(super) fn new(tools: Vec<ResponseTool>) -> Result<Self, ApiError> {
        let mut toolbox = Self::default();
        for (index, mut tool) in tools.into_iter().enumerate() {
            let path = format!("tools[{index}]");
            match (tool.r#type.as_str(), tool.tools.take()) {
                ("namespace", Some(members)) => {
                    for (index, member) in members.into_iter().enumerate() {
                        toolbox.add(member, Some(&tool), &format!("{path}.tools[{index}]"))?;
                    }
                }
                // Codex sends this one unasked. It may search only what the server holds, which is nothing.
                ("web_search", _) if tool.external_web_access == Some(false) => {
                    toolbox
                        .warnings
                        .push("the `web_search` tool was left out: there is no index to search".into());
                }
                _ => toolbox.add(tool, None, &path)?,
            }
        }
        Ok(toolbox)
    }

    fn add(
        &mut self,
        tool: ResponseTool,
        namespace: Option<&ResponseTool>,
        path: &str,
    ) -> Result<(), ApiError> {
        if tool.r#type != "function" {
            let complaint = format!(
                "is of type `{}`, and only a `function` or a `namespace` of them is supported",
                tool.r#type
            );
            return Err(ApiError::invalid(path, complaint).coded("unsupported_parameter"));
        }
        let own_name = tool.name.ok_or_else(|| ApiError::invalid(&format!("{path}.name"), "is required"))?;
        let (group, about) =
            namespace.map_or((None, None), |group| (group.name.clone(), group.description.clone()));
        let name = joined(group.as_deref(), &own_name);
        self.namespaces.extend(group.map(|group| (name.clone(), (group, own_name))));
        let description = Some(Vec::from_iter(about.into_iter().chain(tool.description)).join("\n"));
        let function = Function { name, description, parameters: tool.parameters, strict: tool.strict };
        self.tools.push(function.validate(path.into(), &self.tools)?);
        Ok(())
    }
}
