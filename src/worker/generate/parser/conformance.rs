//! Checks that a finished reply is what its client was promised.
//!
//! No grammar can keep an array's items unique. So JSON whose schema asks for that is held back until
//! it is whole, and is then given without its repeated items.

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
    /// Whether the last call's arguments are held back, or the content if there is no call.
    is_holding: bool,
}

impl Conformance {
    pub(super) fn new(strict_schemas: StrictSchemas) -> Self {
        let is_holding = strict_schemas.content.as_ref().is_some_and(has_unique_items);
        Self { strict_schemas, content: String::new(), calls: Vec::new(), is_holding }
    }

    /// Takes each part of the reply, and gives those that the client may now be given.
    pub(super) fn pass(&mut self, part: Part) -> Vec<Part> {
        let is_held = match &part {
            Part::Content(text) if self.strict_schemas.content.is_some() => {
                self.content += text;
                self.is_holding && self.calls.is_empty()
            }
            Part::Call(name) => {
                let released = self.release();
                self.is_holding = self.strict_schemas.arguments.get(name).is_some_and(has_unique_items);
                self.calls.push((name.clone(), String::new()));
                return released.into_iter().chain([part]).collect();
            }
            Part::Arguments(index, text) => {
                self.calls[*index].1 += text;
                self.is_holding && index + 1 == self.calls.len()
            }
            Part::Content(_) | Part::Reasoning(_) => false,
        };
        if is_held { Vec::new() } else { vec![part] }
    }

    /// Gives what was held back. JSON that was cut off comes as it is.
    pub(super) fn release(&mut self) -> Option<Part> {
        std::mem::take(&mut self.is_holding).then_some(())?;
        let index = self.calls.len().checked_sub(1);
        let (text, schema) = match self.calls.last_mut() {
            Some((name, arguments)) => (arguments, self.strict_schemas.arguments.get(name)?),
            None => (&mut self.content, self.strict_schemas.content.as_ref()?),
        };
        if let (Ok(mut value), Some(validator)) = (text.parse(), validator(schema))
            && validator.drop_repeats(&mut value)
        {
            *text = value.to_string();
        }
        let text = Some(text.clone()).filter(|text| !text.is_empty())?;
        Some(match index {
            Some(index) => Part::Arguments(index, text),
            None => Part::Content(text),
        })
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
    schema.and_then(|schema| validator(schema)).map_or(Ok(()), |validator| validator.validate(&value))
}

fn validator(schema: &str) -> Option<Validator> {
    Validator::new(&schema.parse().ok()?)
}

/// The preparer writes schemas without spaces.
fn has_unique_items(schema: impl AsRef<str>) -> bool {
    schema.as_ref().contains("\"uniqueItems\":true")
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
            conformance.pass(part.clone());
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
    fn a_set_is_held_back_and_loses_its_repeats_at_any_depth() {
        let set =
            r##"{"anyOf":[{"type":"array","uniqueItems":true,"items":{"$ref":"#"}},{"type":"integer"}]}"##;
        let mut conformance =
            Conformance::new(StrictSchemas { content: Some(set.into()), ..Default::default() });
        for text in ["[1, 1, [2, ", "3, 2], 4]"] {
            assert_eq!(conformance.pass(Part::Content(text.into())), []);
        }
        assert_eq!(conformance.release(), Some(Part::Content("[1,[2,3],4]".into())));
        assert_eq!(conformance.verify(), Ok(()));
    }

    #[test]
    fn a_strict_call_is_held_to_its_schema_and_any_call_to_json() {
        let impossible = r#"{"day": "2023-02-29"}"#;
        assert!(verify(&call("strict", impossible)).unwrap_err().contains("#/properties/day/format"));
        assert_eq!(verify(&call("other", impossible)), Ok(()));
        assert!(verify(&call("other", r#"{"day": "#)).unwrap_err().contains("`other`"));
    }
}
