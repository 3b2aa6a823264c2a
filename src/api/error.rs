//! Every failure as OpenAI's error object. Errors get their HTTP status here and nowhere else.

use std::{any::Any, fmt::Display};

use axum::{
    Json,
    http::{HeaderValue, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{bench::BenchError, pool::PoolError};

/// An error's code, left on its response for the log and the metrics.
#[derive(Clone, Copy)]
pub(super) struct Reason(pub &'static str);

#[derive(Debug, Serialize, ToSchema)]
pub(super) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    closes: bool,
    error: ErrorDetail,
}

#[derive(Debug, Serialize, ToSchema)]
struct ErrorDetail {
    message: String,
    #[schema(example = "invalid_request_error")]
    r#type: &'static str,
    /// The request field at fault.
    param: Option<String>,
    #[schema(example = "context_length_exceeded")]
    code: Option<&'static str>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: Option<&'static str>, message: impl Display) -> Self {
        let r#type = match status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            _ if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        Self {
            status,
            closes: false,
            error: ErrorDetail { message: message.to_string(), r#type, param: None, code },
        }
    }

    /// A 400 whose message is the field's name, followed by `complaint`.
    pub(super) fn invalid(param: &str, complaint: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, None, format_args!("`{param}` {complaint}")).about(param)
    }

    pub(super) fn unsupported(param: &str) -> Self {
        Self::invalid(param, "is not supported").coded("unsupported_parameter")
    }

    pub(super) fn needs_admin(what: impl Display) -> Self {
        let message = format_args!("{what} needs a key that the server was given as --admin-key");
        Self::new(StatusCode::FORBIDDEN, Some("insufficient_permissions"), message)
    }

    /// For a request whose body is left unread, so that its client sends no other on that connection.
    pub(super) fn closing(self) -> Self {
        Self { closes: true, ..self }
    }

    pub(super) fn coded(mut self, code: &'static str) -> Self {
        self.error.code = Some(code);
        self
    }

    /// For a route that has the field at fault under another name.
    pub(super) fn renamed(mut self, from: &str, to: &str) -> Self {
        if self.error.param.as_deref() == Some(from) {
            self.error.message = self.error.message.replace(&format!("`{from}`"), &format!("`{to}`"));
            self.error.param = Some(to.into());
        }
        self
    }

    pub(super) fn message(&self) -> &str {
        &self.error.message
    }

    fn about(mut self, param: &str) -> Self {
        self.error.param = Some(param.into());
        self
    }
}

impl From<BenchError> for ApiError {
    fn from(error: BenchError) -> Self {
        let new = |code, param| Self::new(StatusCode::BAD_REQUEST, code, &error).about(param);
        match &error {
            BenchError::Pool(error) => Self::from(error.clone()).renamed("compute", "device"),
            BenchError::Invalid { param, .. } => new(None, param),
            BenchError::Embeds => new(Some("model_not_supported"), "model"),
            BenchError::TooLong { .. } => new(Some("context_length_exceeded"), "n_prompt"),
        }
    }
}

impl From<PoolError> for ApiError {
    fn from(error: PoolError) -> Self {
        let new = |status, code| Self::new(status, Some(code), &error);
        match &error {
            PoolError::Compute(cause) => Self::invalid("compute", cause),
            PoolError::Absent(cause) => Self::invalid("compute", cause).coded("device_unavailable"),
            PoolError::Unsupported { param, .. } => {
                new(StatusCode::BAD_REQUEST, "unsupported_parameter").about(param)
            }
            PoolError::UnknownModel(_) | PoolError::Fetch { .. } => {
                new(StatusCode::NOT_FOUND, "model_not_found").about("model")
            }
            PoolError::DeviceFailed { error: cause, .. } => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, Self::from(*cause.clone()).error.code, &error)
            }
            PoolError::MayNotPull(model) => {
                Self::needs_admin(format_args!("`{model}` is not stored, and a download")).about("model")
            }
            PoolError::Stopping => new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down"),
            PoolError::StillFetching(_) => new(StatusCode::SERVICE_UNAVAILABLE, "not_ready"),
            PoolError::NoDevice { .. } | PoolError::NoEncoder(_) => {
                new(StatusCode::INTERNAL_SERVER_ERROR, "device_unavailable")
            }
            PoolError::Load { .. } | PoolError::Damaged { .. } => {
                new(StatusCode::INTERNAL_SERVER_ERROR, "model_load_failed")
            }
            PoolError::Refused(refusal) => {
                let code = match refusal.param.split('[').next().unwrap_or_default() {
                    "messages" => Some("invalid_messages"),
                    "tools" | "response_format" | "grammar" => Some("unsupported_parameter"),
                    _ => None,
                };
                Self::new(StatusCode::BAD_REQUEST, code, &error).about(&refusal.param)
            }
            PoolError::Unguided(_) => new(StatusCode::INTERNAL_SERVER_ERROR, "format_failed"),
            PoolError::TooMuchText { param, .. } => {
                new(StatusCode::BAD_REQUEST, "limit_exceeded").about(param)
            }
            PoolError::PromptTooLong { .. } | PoolError::FarTooLong { .. } => {
                new(StatusCode::BAD_REQUEST, "context_length_exceeded").about("messages")
            }
            PoolError::QueueFull(_) => new(StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            PoolError::WorkerDied { .. } | PoolError::NotMoved { .. } => {
                new(StatusCode::INTERNAL_SERVER_ERROR, "worker_failed")
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(&self)).into_response();
        let mut set = |name, value| _ = response.headers_mut().insert(name, HeaderValue::from_static(value));
        match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => set(header::RETRY_AFTER, "1"),
            StatusCode::UNAUTHORIZED => set(header::WWW_AUTHENTICATE, "Bearer"),
            _ => {}
        }
        if self.closes {
            set(header::CONNECTION, "close");
        }
        let uncoded = if self.status.is_server_error() { "server_error" } else { "invalid_request" };
        response.extensions_mut().insert(Reason(self.error.code.unwrap_or(uncoded)));
        response
    }
}

pub(super) async fn no_route(method: Method, uri: Uri) -> ApiError {
    let message = format!("there is no route {method} {}; /docs lists the routes", uri.path());
    ApiError::new(StatusCode::NOT_FOUND, Some("unknown_url"), message)
}

pub(super) async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, None, format!("{} does not take {method}", uri.path()))
}

pub(super) fn panicked(_: Box<dyn Any + Send>) -> Response {
    ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, None, "the server failed; its log has the cause")
        .into_response()
}
