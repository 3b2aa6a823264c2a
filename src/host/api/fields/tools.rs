//! Tools, and the choice among them.

use rand::distr::{Alphanumeric, SampleString};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::warnings::{self, Warnings};
use crate::{
    host::{
        api::{error::ApiError, limits},
        error::at_most,
    },
    shared::job::{Answer, Tool},
};

/// A tool as OpenAI's chats and Ollama have it.
#[derive(Deserialize, ToSchema)]
pub(crate) struct ChatTool {
    /// One of any other type is left out, with a warning.
    #[schema(default = "function")]
    r#type: Option<String>,
    function: Option<Function>,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct Function {
    /// Up to 128 bytes, with no control character, backslash, double quote or angle bracket.
    pub name: String,
    pub description: Option<String>,
    /// A JSON schema.
    pub parameters: Option<Value>,
    /// The arguments of every finished call validate against the schema.
    pub strict: Option<bool>,
}

pub(crate) enum ToolChoice {
    Auto,
    None,
    Required,
    Named(String),
    /// Only these tools may be called, and one must be if it `is_required`.
    Among {
        names: Vec<String>,
        is_required: bool,
    },
}

impl ToolChoice {
    pub(crate) fn of_mode(mode: &str) -> Result<Self, ApiError> {
        match mode {
            "auto" | "" => Ok(Self::Auto),
            "none" => Ok(Self::None),
            "required" | "any" => Ok(Self::Required),
            other => Err(ApiError::invalid(
                "tool_choice",
                format_args!("must be auto, none, required or a function, not `{other}`"),
            )),
        }
    }
}

/// Mistral's templates refuse any other kind of id when it comes back.
pub(crate) fn new_call_id() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 9)
}

/// The tools of a request that can be served.
#[derive(Default)]
pub(crate) struct Toolbox {
    tools: Vec<Tool>,
    /// Those that were left out count too.
    offered: usize,
}

impl Toolbox {
    pub(crate) fn of_chat(tools: Option<Vec<ChatTool>>, warnings: &mut Warnings) -> Result<Self, ApiError> {
        let mut toolbox = Self::default();
        for (index, tool) in tools.into_iter().flatten().enumerate() {
            let path = format!("tools[{index}]");
            match (tool.r#type.as_deref().unwrap_or("function"), tool.function) {
                ("function", Some(function)) => {
                    toolbox.add(function, format!("{path}.function"), warnings)?
                }
                ("function", None) => {
                    return Err(ApiError::invalid(&format!("{path}.function"), "is required"));
                }
                (other, _) => warnings.ignore_type(&path, other)?,
            }
        }
        Ok(toolbox)
    }

    /// `param` is the request field that holds the function.
    pub(crate) fn add(
        &mut self,
        function: Function,
        param: String,
        warnings: &mut Warnings,
    ) -> Result<(), ApiError> {
        self.offered += 1;
        at_most("tools", self.offered, limits::TOOLS, "functions or more")?;
        let Function { name, description, parameters, strict } = function;
        if !(1..=128).contains(&name.len()) || name.contains(|c: char| c.is_control() || "\\\"<>".contains(c))
        {
            let complaint =
                "needs a name of 1 to 128 bytes, with no control character, `\\`, `\"`, `<` or `>`";
            return warnings.leave_out(&param, complaint);
        }
        if self.tools.iter().any(|tool| tool.name == name) {
            return warnings.leave_out(&param, "has the name of an earlier tool");
        }
        let parameters = match parameters.filter(|schema| !warnings::is_empty(schema)) {
            None => json!({"type": "object", "properties": {}}),
            Some(schema @ Value::Object(_)) => schema,
            Some(Value::Bool(true)) => json!({"type": "object"}),
            Some(_) => return warnings.leave_out(&param, "has `parameters` that are no schema of an object"),
        };
        let description = description.unwrap_or_default();
        self.tools.push(Tool {
            param,
            name,
            description,
            parameters: parameters.to_string(),
            strict: strict == Some(true),
        });
        Ok(())
    }

    /// The tools that the model is shown, and what it must answer with. `text` binds an answer that is no call.
    pub(super) fn choose(self, choice: ToolChoice, text: Answer) -> Result<(Vec<Tool>, Answer), ApiError> {
        let mut tools = self.tools;
        at_most(
            "tools",
            tools.iter().map(|tool| tool.parameters.len()).sum(),
            limits::SCHEMA_BYTES,
            "bytes of rules",
        )?;
        let place = |name: &String| {
            let place = tools.iter().position(|tool| tool.name == *name);
            place.ok_or_else(|| {
                ApiError::invalid("tool_choice", format_args!("names `{name}`, which is not in `tools`"))
            })
        };
        let answer = match choice {
            ToolChoice::Auto => text,
            ToolChoice::None => return Ok((Vec::new(), text)),
            ToolChoice::Required => Answer::Call(None),
            ToolChoice::Named(name) => Answer::Call(Some(place(&name)?)),
            ToolChoice::Among { names, is_required } => {
                at_most("tool_choice", names.len(), limits::TOOLS, "tools")?;
                names.iter().try_for_each(|name| place(name).map(drop))?;
                tools.retain(|tool| names.contains(&tool.name));
                if is_required { Answer::Call(None) } else { text }
            }
        };
        if answer == Answer::Call(None) && tools.is_empty() {
            return Err(ApiError::invalid("tool_choice", "is `required`, and there are no `tools`"));
        }
        Ok((tools, answer))
    }
}
