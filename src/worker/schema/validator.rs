//! Checks a value against a schema.

use std::collections::HashSet;

use jsonschema::{Draft, ValidationError, error::ValidationErrorKind};
use serde_json::Value;

pub(crate) struct Validator(jsonschema::Validator);

impl Validator {
    /// `None` if the schema is valid in no draft. It never fetches a reference.
    pub(crate) fn new(schema: &Value) -> Option<Self> {
        let options = || jsonschema::options().offline().should_validate_formats(true);
        // Few schemas name their draft, and the older drafts write tuples and exclusive bounds differently.
        let older = [Draft::Draft7, Draft::Draft4].into_iter().map(|draft| options().with_draft(draft));
        std::iter::once(options()).chain(older).find_map(|options| options.build(schema).ok()).map(Self)
    }

    /// The error names the keyword that the value breaks, and does not quote the value.
    pub(crate) fn validate(&self, value: &Value) -> Result<(), String> {
        self.0.validate(value).map_err(|error| format!("{}, at `#{}`", error.masked(), error.schema_path()))
    }

    /// Takes the repeated items out of each array that must have none, which no grammar can see to.
    /// Gives whether there were any.
    pub(crate) fn drop_repeats(&self, value: &mut Value) -> bool {
        let mut places = Vec::new();
        for error in self.0.iter_errors(value) {
            find_repeats(&error, &mut places);
        }
        // The deepest come first, because dropping an item moves those after it.
        places.sort_by_key(|place| std::cmp::Reverse(place.len()));
        for place in &places {
            if let Some(Value::Array(items)) = value.pointer_mut(place) {
                let mut seen = HashSet::new();
                items.retain(|item| seen.insert(item.clone()));
            }
        }
        !places.is_empty()
    }
}

fn find_repeats(error: &ValidationError, places: &mut Vec<String>) {
    match error.kind() {
        ValidationErrorKind::UniqueItems => places.push(error.instance_path().to_string()),
        ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
            for error in context.iter().flatten() {
                find_repeats(error, places);
            }
        }
        _ => {}
    }
}
