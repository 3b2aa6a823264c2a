//! Tells an SDK that has started this process whether it is ready, or why it has failed.

use std::io::{self, Write};

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::{
    host::{api::error::ApiError, error::Error},
    shared::ipc::Blame,
    worker,
};

/// Says that the models are loaded. `fields` is an object of what else the parent needs.
pub(super) fn report_ready(mut fields: Value) {
    fields["version"] = env!("CARGO_PKG_VERSION").into();
    print(&fields);
}

/// Says why the process ends, in the form of the API's errors.
pub(super) fn report_failure(error: &anyhow::Error) {
    let message = format!("{error:#}");
    print(&json!(match (error.downcast_ref::<Error>(), error.downcast_ref().map(worker::blame)) {
        (Some(error), _) => ApiError::at_start(error.clone()),
        (_, Some(Blame::Name)) => ApiError::new(StatusCode::NOT_FOUND, Some("model_not_found"), message),
        (_, Some(_)) => ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, Some("pull_failed"), message),
        _ => ApiError::new(StatusCode::BAD_REQUEST, None, message),
    }));
}

/// If the parent has gone, this process learns of it from its input.
fn print(line: &Value) {
    _ = writeln!(io::stdout(), "{line}");
}
