//! Checks a value against a schema.

use jsonschema::Draft;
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
}
