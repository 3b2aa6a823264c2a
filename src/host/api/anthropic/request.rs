//! A request for a message, and the chat that it comes to.

use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::content::{Content, Conversation};
use crate::{
    host::{
        api::{
            body::Undeclared,
            error::ApiError,
            fields::{
                self, ChatFields, Function, Generation, ReasoningFields, RequestContext, SettingsFields,
                ToolChoice, Toolbox,
            },
            limits,
        },
        error::at_most,
    },
    shared::job::Answer,
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"messages": [{"role": "user", "content": "Why is the sky blue?"}], "max_tokens": 64}))]
pub(crate) struct MessagesRequest {
    /// A last one of the assistant's is continued.
    messages: Vec<Turn>,
    system: Option<Content>,
    tools: Option<Vec<AnthropicTool>>,
    tool_choice: Option<AnthropicToolChoice>,
    output_config: Option<OutputConfig>,
    /// The older place of `output_config.format`.
    output_format: Option<OutputFormat>,
    /// `stop_sequences` is read as `stop`. Without `thinking`, the model does not reason.
    #[serde(flatten)]
    #[schema(value_type = SettingsFields)]
    rest: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct Turn {
    #[schema(example = "user")]
    role: String,
    content: Content,
}

#[derive(Deserialize, ToSchema)]
struct AnthropicTool {
    /// One of any other type is left out, with a warning.
    #[schema(default = "custom")]
    r#type: Option<String>,
    #[serde(default)]
    name: String,
    description: Option<String>,
    input_schema: Option<Value>,
    strict: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
struct AnthropicToolChoice {
    /// `auto`, `any`, `tool` or `none`.
    r#type: String,
    name: Option<String>,
    disable_parallel_tool_use: Option<bool>,
}

#[derive(Default, Deserialize, ToSchema)]
struct OutputConfig {
    /// It goes to the template, which may have levels.
    effort: Option<String>,
    format: Option<OutputFormat>,
}

#[derive(Deserialize, ToSchema)]
struct OutputFormat {
    schema: Value,
}

impl MessagesRequest {
    pub(super) async fn validate(mut self, context: &mut RequestContext) -> Result<Generation, ApiError> {
        let output = self.output_config.unwrap_or_default();
        let mut reasoning = ReasoningFields::take(&mut self.rest)?;
        reasoning.think.get_or_insert(false);
        reasoning.variables.extend(output.effort.map(|effort| ("reasoning_effort".into(), effort.into())));
        let mut generation =
            Generation::read(self.rest, context, |name, _| ["inference_geo", "speed"].contains(&name))?;

        let mut tools = Toolbox::default();
        for (index, tool) in self.tools.into_iter().flatten().enumerate() {
            let AnthropicTool { r#type, name, description, input_schema: parameters, strict } = tool;
            let path = format!("tools[{index}]");
            match r#type.as_deref() {
                None | Some("custom") => tools.add(
                    Function { name, description, parameters, strict },
                    path,
                    &mut context.warnings,
                )?,
                Some(other) => context.warnings.ignore_type(&path, other)?,
            }
        }
        let is_single =
            self.tool_choice.as_ref().is_some_and(|choice| choice.disable_parallel_tool_use == Some(true));
        let choice = match self.tool_choice {
            None => ToolChoice::Auto,
            Some(choice) if choice.r#type == "tool" => ToolChoice::Named(
                choice.name.ok_or_else(|| ApiError::invalid("tool_choice.name", "is required"))?,
            ),
            Some(choice) => ToolChoice::of_mode(&choice.r#type)?,
        };

        at_most("messages", self.messages.len(), limits::MESSAGES, "messages")?;
        if self.messages.is_empty() {
            return Err(ApiError::invalid("messages", "must not be empty"));
        }
        let mut conversation = Conversation { messages: Vec::new(), context };
        if let Some(system) = self.system {
            conversation.instruct(system).await?;
        }
        for (index, Turn { role, content }) in self.messages.into_iter().enumerate() {
            let role = fields::role(&role, &format!("messages[{index}].role"))?;
            conversation.add(role, content, &format!("messages[{index}].content")).await?;
        }
        let format = output.format.or(self.output_format);
        let chat = ChatFields {
            tools,
            choice,
            parallel_calls: !is_single,
            text: format.map_or(Answer::Free, |format| Answer::Schema(format.schema.to_string())),
            ..ChatFields::new(conversation.messages, reasoning)
        };
        chat.put_in(&mut generation)?;
        Ok(generation)
    }
}
