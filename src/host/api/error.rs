//! Every failure as the error object of its route's dialect. Errors get their HTTP status here and nowhere else.

use std::{any::Any, fmt::Display};

use axum::{
    Json,
    extract::Request,
    http::{HeaderValue, Method, StatusCode, Uri, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::host::error::{Error, RefusalKind};

/// An error's code, left on its response for the log and the metrics.
#[derive(Clone, Copy)]
pub(crate) struct Reason(pub &'static str);

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    closes: bool,
    error: ErrorDetail,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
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
    pub(crate) fn new(status: StatusCode, code: Option<&'static str>, message: impl Display) -> Self {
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
    pub(crate) fn invalid(param: &str, complaint: impl Display) -> Self {
        RefusalKind::Invalid.of(param, complaint).into()
    }

    pub(crate) fn unsupported(param: &str) -> Self {
        RefusalKind::Unsupported.of(param, "is not supported").into()
    }

    /// Why a service could not start. A fault in its set-up is then the caller's, who gave the settings.
    pub(crate) fn at_start(error: Error) -> Self {
        match error {
            Error::Setup(cause) => Self::new(StatusCode::BAD_REQUEST, None, cause),
            other => other.into(),
        }
    }

    pub(crate) fn panicked() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, None, "the server failed; its log has the cause")
    }

    pub(crate) fn needs_admin(what: impl Display) -> Self {
        let message = format_args!("{what} needs a key that the server was given as --admin-key");
        Self::new(StatusCode::FORBIDDEN, Some("insufficient_permissions"), message)
    }

    /// For a request whose body is left unread, so that its client sends no other on that connection.
    pub(crate) fn closing(self) -> Self {
        Self { closes: true, ..self }
    }

    pub(crate) fn coded(mut self, code: &'static str) -> Self {
        self.error.code = Some(code);
        self
    }

    /// For a route that has the field at fault under another name.
    pub(crate) fn renamed(mut self, from: &str, to: &str) -> Self {
        if self.error.param.as_deref() == Some(from) {
            self.error.message = self.error.message.replace(&format!("`{from}`"), &format!("`{to}`"));
            self.error.param = Some(to.into());
        }
        self
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn message(&self) -> &str {
        &self.error.message
    }

    pub(crate) fn to_anthropic(&self) -> Value {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            503 => "overloaded_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        // Agents match these words to know when to compact a conversation.
        let lead = if self.error.code == code_of(RefusalKind::ContextExceeded) {
            "prompt is too long: "
        } else {
            ""
        };
        json!({"type": "error", "error": {"type": kind, "message": format!("{lead}{}", self.message())}})
    }

    pub(crate) fn to_ollama(&self) -> Value {
        json!({"error": self.message()})
    }

    pub(crate) fn about(mut self, param: &str) -> Self {
        self.error.param = Some(param.into());
        self
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let new = |status, code| Self::new(status, Some(code), &error);
        match &error {
            Error::Refused { kind, param, .. } => {
                Self::new(StatusCode::BAD_REQUEST, code_of(*kind), &error).about(param)
            }
            Error::UnknownModel(_) | Error::Fetch { .. } => {
                new(StatusCode::NOT_FOUND, "model_not_found").about("model")
            }
            Error::HubFailed { .. } => new(StatusCode::BAD_GATEWAY, "pull_failed"),
            Error::CannotStore { .. } => new(StatusCode::INTERNAL_SERVER_ERROR, "pull_failed"),
            Error::PullCancelled(_) => new(StatusCode::CONFLICT, "pull_cancelled"),
            Error::CannotRemove { .. } => new(StatusCode::INTERNAL_SERVER_ERROR, "delete_failed"),
            Error::DeviceFailed { error: cause, .. } => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, Self::from(*cause.clone()).error.code, &error)
            }
            Error::MayNotPull(model) => {
                Self::needs_admin(format_args!("`{model}` is not stored, and a download")).about("model")
            }
            Error::Stopping => new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down"),
            Error::StillFetching(_) => new(StatusCode::SERVICE_UNAVAILABLE, "not_ready"),
            Error::NoDevice { .. } | Error::NoEncoder(_) => {
                new(StatusCode::INTERNAL_SERVER_ERROR, "device_unavailable")
            }
            Error::Load { .. } | Error::Damaged { .. } => {
                new(StatusCode::INTERNAL_SERVER_ERROR, "model_load_failed")
            }
            Error::FormatFailed(_) => new(StatusCode::INTERNAL_SERVER_ERROR, "format_failed"),
            Error::QueueFull(_) | Error::MediaFull(_) => new(StatusCode::TOO_MANY_REQUESTS, "queue_full"),
            Error::Setup(_) | Error::NotNumbers(_) | Error::WorkerDied { .. } | Error::NotMoved { .. } => {
                new(StatusCode::INTERNAL_SERVER_ERROR, "worker_failed")
            }
        }
    }
}

fn code_of(kind: RefusalKind) -> Option<&'static str> {
    match kind {
        RefusalKind::Invalid => None,
        RefusalKind::Unsupported => Some("unsupported_parameter"),
        RefusalKind::OverLimit => Some("limit_exceeded"),
        RefusalKind::ContextExceeded => Some("context_length_exceeded"),
        RefusalKind::BadMessages => Some("invalid_messages"),
        RefusalKind::WrongModel => Some("model_not_supported"),
        RefusalKind::DeviceUnavailable => Some("device_unavailable"),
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
        response.extensions_mut().insert(self);
        response
    }
}

/// Rewrites the errors of Anthropic's and Ollama's routes, those of the middleware too.
pub(crate) async fn in_dialect(request: Request, next: Next) -> Response {
    let write = match request.uri().path() {
        path if path.starts_with("/v1/messages") => ApiError::to_anthropic,
        path if path.starts_with("/api/") => ApiError::to_ollama,
        _ => return next.run(request).await,
    };
    let mut response = next.run(request).await;
    if let Some(error) = response.extensions_mut().remove::<ApiError>() {
        *response.body_mut() = write(&error).to_string().into();
        response.headers_mut().remove(header::CONTENT_LENGTH);
    }
    response
}

pub(crate) async fn no_route(method: Method, uri: Uri) -> ApiError {
    let message = format!("there is no route {method} {}; /docs lists the routes", uri.path());
    ApiError::new(StatusCode::NOT_FOUND, Some("unknown_url"), message)
}

pub(crate) async fn wrong_method(method: Method, uri: Uri) -> ApiError {
    ApiError::new(StatusCode::METHOD_NOT_ALLOWED, None, format!("{} does not take {method}", uri.path()))
}

pub(crate) fn panicked(_: Box<dyn Any + Send>) -> Response {
    ApiError::panicked().into_response()
}
