//! The first line that this process prints for an SDK that has started it.

use std::io::{self, Write};

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::host::{api::error::ApiError, error::Error};

/// Says that the models are loaded. `fields` is an object of what else the parent needs.
pub(super) fn report_ready(mut fields: Value) {
    fields["version"] = env!("CARGO_PKG_VERSION").into();
    print(&fields);
}

/// Says why the process ends before it is ready, in the form of the API's errors.
pub(super) fn report_failure(error: &anyhow::Error) {
    print(&json!(match error.downcast_ref::<Error>() {
        Some(error) => ApiError::from(error.clone()),
        None => ApiError::new(StatusCode::BAD_REQUEST, None, format_args!("{error:#}")),
    }));
}

/// If the parent has gone, this process learns of it from its input.
fn print(line: &Value) {
    _ = writeln!(io::stdout(), "{line}");
}
