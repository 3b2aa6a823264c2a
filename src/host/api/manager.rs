//! The right to change which models are stored and loaded.

use axum::{extract::Request, middleware::Next, response::Response};

use super::error::ApiError;

/// The check of a request's key leaves this on it, if it has the right.
#[derive(Clone, Copy)]
pub(crate) struct Manager;

/// Wraps all the routes that need the right, so that a new one among them cannot lack the check.
pub(super) async fn require(request: Request, next: Next) -> Result<Response, ApiError> {
    if request.extensions().get::<Manager>().is_none() {
        return Err(ApiError::needs_admin("changing the library of models"));
    }
    Ok(next.run(request).await)
}
