//! Checks that a finished reply is what its client was promised.

use serde_json::Value;

use crate::{
    shared::job::{Part, StrictSchemas},
    worker::schema::Validator,
};

pub(super) struct Conformance {
    strict_schemas: StrictSchemas,
    content: String,
    /// Each tool's name, and its arguments.
    calls: Vec<(String, String)>,
}

impl Conformance {
    pub(super) fn new(strict_schemas: StrictSchemas) -> Self {
        Self { strict_schemas, content: String::new(), calls: Vec::new() }
    }

    /// Takes each part that the client is given.
    pub(super) fn observe(&mut self, part: &Part) {
        match part {
            Part::Content(text) if self.strict_schemas.content.is_some() => self.content += text,
            Part::Call(name) => self.calls.push((name.clone(), String::new())),
            Part::Arguments(index, text) => self.calls[*index].1 += text,
            Part::Content(_) | Part::Reasoning(_) => {}
        }
    }

    /// Every call must have JSON for its arguments. A reply with calls owes no content.
    pub(super) fn verify(&self) -> Result<(), String> {
        for (name, arguments) in &self.calls {
            validate(arguments, self.strict_schemas.arguments.get(name))
                .map_err(|cause| format!("the arguments for `{name}` are not valid: {cause}"))?;
        }
        if let Some(schema) = self.strict_schemas.content.as_ref().filter(|_| self.calls.is_empty()) {
            validate(&self.content, Some(schema))
                .map_err(|cause| format!("the content is not valid: {cause}"))?;
        }
        Ok(())
    }
}

fn validate(text: &str, schema: Option<&String>) -> Result<(), String> {
    let value: Value = serde_json::from_str(text).map_err(|error| error.to_string())?;
    let validator = schema.and_then(|schema| Validator::new(&schema.parse().ok()?));
    validator.map_or(Ok(()), |validator| validator.validate(&value))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verify(parts: &[Part]) -> Result<(), String> {
        let day = r#"{"properties": {"day": {"format": "date"}}}"#;
        let mut conformance = Conformance::new(StrictSchemas {
            content: Some(r#"{"items": [{"type": "integer"}]}"#.into()),
            arguments: [("strict".into(), day.into())].into(),
        });
        for part in parts {
            conformance.observe(part);
        }
        conformance.verify()
    }

    fn call(name: &str, arguments: &str) -> [Part; 2] {
        [Part::Call(name.into()), Part::Arguments(0, arguments.into())]
    }

    #[test]
    fn content_is_held_to_its_schema_in_whichever_draft_that_is_written() {
        assert_eq!(verify(&[Part::Content("[1".into()), Part::Content("]".into())]), Ok(()));
        assert!(verify(&[Part::Content("[true]".into())]).unwrap_err().contains("#/items/0/type"));
    }

    #[test]
    fn a_strict_call_is_held_to_its_schema_and_any_call_to_json() {
        let impossible = r#"{"day": "2023-02-29"}"#;
        assert!(verify(&call("strict", impossible)).unwrap_err().contains("#/properties/day/format"));
        assert_eq!(verify(&call("other", impossible)), Ok(()));
        assert!(verify(&call("other", r#"{"day": "#)).unwrap_err().contains("`other`"));
    }
}
