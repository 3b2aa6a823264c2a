//! The fields that turn reasoning on and off, and reach the model's template, as each server spells them.

use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::host::api::{
    body::{self, Undeclared},
    error::ApiError,
};

#[derive(Deserialize, ToSchema)]
pub(crate) struct ReasoningFields {
    /// `none` turns reasoning off. Any other value goes to the template, which may have levels.
    reasoning_effort: Option<String>,
    /// The default is the setting `think`.
    enable_think: Option<bool>,
    enable_thinking: Option<bool>,
    reasoning: Option<Switch>,
    thinking: Option<Switch>,
    think: Option<Switch>,
    /// Reasoning is closed for the model after so many tokens. -1 is no limit.
    reasoning_budget_tokens: Option<i64>,
    thinking_token_budget: Option<i64>,
    /// Further variables for the model's template.
    #[schema(value_type = Option<Object>)]
    chat_template_kwargs: Option<Map<String, Value>>,
    #[serde(flatten)]
    #[schema(ignore)]
    rest: Undeclared,
}

/// On or off, an effort, or an object as OpenAI, Anthropic or OpenRouter has it.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "expected true, false, an effort, or an object")]
#[schema(as = ReasoningSwitch)]
enum Switch {
    On(bool),
    Effort(String),
    Options {
        /// `disabled` turns reasoning off.
        r#type: Option<String>,
        enabled: Option<bool>,
        effort: Option<String>,
        #[serde(alias = "max_tokens")]
        budget_tokens: Option<i64>,
    },
}

pub(crate) struct Reasoning {
    /// Whether the model is to reason, if the request says.
    pub think: Option<bool>,
    pub budget: Option<usize>,
    /// The template's further variables.
    pub variables: Map<String, Value>,
}

impl ReasoningFields {
    /// Takes its own fields out of those that a route has not read itself.
    pub(crate) fn take(fields: &mut Undeclared) -> Result<Reasoning, ApiError> {
        let own: Self = body::from_fields(std::mem::take(fields))?;
        *fields = own.rest;
        let mut think = own.enable_think.or(own.enable_thinking);
        let mut effort = own.reasoning_effort;
        let mut budget = own.reasoning_budget_tokens.or(own.thinking_token_budget);
        for switch in [own.reasoning, own.thinking, own.think].into_iter().flatten() {
            match switch {
                Switch::On(is_on) => think = think.or(Some(is_on)),
                Switch::Effort(level) => effort = effort.or(Some(level)),
                Switch::Options { r#type, enabled, effort: level, budget_tokens } => {
                    think = think.or(enabled).or(r#type.map(|kind| kind != "disabled"));
                    effort = effort.or(level);
                    budget = budget.or(budget_tokens);
                }
            }
        }
        let effort = effort.filter(|effort| !effort.is_empty());
        think = match effort.as_deref() {
            _ if budget == Some(0) => Some(false),
            Some("none" | "off") => Some(false),
            Some(_) => think.or(Some(true)),
            None => think,
        };

        let mut variables = own.chat_template_kwargs.unwrap_or_default();
        if let Some(name) = ["messages", "tools", "add_generation_prompt"]
            .into_iter()
            .find(|name| variables.contains_key(*name))
        {
            return Err(ApiError::invalid("chat_template_kwargs", format_args!("cannot replace `{name}`")));
        }
        match variables.remove("enable_thinking") {
            Some(Value::Bool(is_on)) => think = Some(is_on),
            None | Some(Value::Null) => {}
            Some(_) => {
                return Err(ApiError::invalid(
                    "chat_template_kwargs.enable_thinking",
                    "must be true or false",
                ));
            }
        }
        let level = effort.filter(|effort| !["none", "off", "on"].contains(&effort.as_str()));
        variables.extend(level.map(|level| ("reasoning_effort".into(), level.into())));
        Ok(Reasoning { think, budget: budget.and_then(|budget| budget.try_into().ok()), variables })
    }
}
