//! Collects what is not honoured of a request, or with `--strict-fields` refuses it.

use std::fmt::Display;

use serde_json::Value;

use crate::host::api::{body::Undeclared, error::ApiError};

/// A reply has so many of these warnings at most, each cut to so many characters.
const MOST: usize = 16;
const LONGEST: usize = 200;

pub(crate) struct Warnings {
    is_strict: bool,
    sentences: Vec<String>,
}

impl Warnings {
    pub(crate) fn new(is_strict: bool) -> Self {
        Self { is_strict, sentences: Vec::new() }
    }

    /// Notes that the request is served without this field. The `reason` reads on from its name.
    pub(crate) fn leave_out(&mut self, param: &str, reason: impl Display) -> Result<(), ApiError> {
        if self.is_strict {
            return Err(ApiError::invalid(param, reason).coded("unsupported_parameter"));
        }
        if self.sentences.len() < MOST {
            let cut = |text: String| String::from_iter(text.chars().take(LONGEST));
            let param = cut(param.into());
            // A name that is no identifier may be a user's text.
            let is_plain =
                param.len() <= 64 && param.chars().all(|c| c.is_ascii_alphanumeric() || "_.[]".contains(c));
            tracing::info!(field = is_plain.then_some(&param), "a field of the request was ignored");
            self.sentences.push(format!("`{param}` {}, and was ignored", cut(reason.to_string())));
        }
        Ok(())
    }

    pub(crate) fn ignore(&mut self, param: &str) -> Result<(), ApiError> {
        self.leave_out(param, "is not supported")
    }

    /// Ignores a tool or a block of content whose type is not supported.
    pub(crate) fn ignore_type(&mut self, param: &str, kind: &str) -> Result<(), ApiError> {
        self.leave_out(param, format_args!("is of type `{kind}`, which is not supported"))
    }

    /// Ignores each of the fields that asks for something. One that is null or empty does not.
    pub(crate) fn ignore_all(
        &mut self,
        fields: &Undeclared,
        path: &str,
        is_harmless: impl Fn(&str, &Value) -> bool,
    ) -> Result<(), ApiError> {
        let mut asking = fields.iter().filter(|(name, value)| !is_empty(value) && !is_harmless(name, value));
        asking.try_for_each(|(name, _)| self.ignore(&format!("{path}{name}")))
    }

    pub(crate) fn into_sentences(mut self) -> Vec<String> {
        if self.sentences.len() == MOST {
            self.sentences.push("more fields may have been ignored".into());
        }
        self.sentences
    }
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
