//! Calls the routes from within a program, with no socket. The C library and `snapserve stdio` are built on it.

use std::{fmt::Display, sync::Arc};

use axum::{
    Router,
    body::Body,
    http::{Request, StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use tokio::sync::watch;
use tower::ServiceExt;

use super::router;
use crate::{
    host::{api::error::ApiError, error::Error, service::Service},
    shared::config::Config,
};

/// The HTTP API with no port. Its caller is an admin and needs no key.
pub struct InProcess {
    service: Arc<Service>,
    router: Router,
    is_open: watch::Sender<bool>,
}

/// A piece of the answer to a request. Each holds JSON on one line.
#[derive(Debug, Clone)]
pub enum Answered {
    /// One event of a streamed reply.
    Event(Box<RawValue>),
    /// The last piece.
    End(Ending),
}

/// How a request ended.
#[derive(Debug, Clone)]
pub struct Ending {
    /// The HTTP status. A stream that fails after it has begun ends with 500.
    pub status: u16,
    /// The reply or the error. A stream that succeeds ends with `null`, and plain text is a string.
    pub body: Box<RawValue>,
}

impl Ending {
    /// Of a request that its caller has cancelled. The status is the one that nginx logs for that.
    pub fn cancelled() -> Self {
        let status = StatusCode::from_u16(499).expect("it has three digits");
        ApiError::new(status, Some("cancelled"), "the request was cancelled").into()
    }

    /// Of a request that cannot be made at all.
    pub fn refused(cause: impl Display) -> Self {
        ApiError::new(StatusCode::BAD_REQUEST, None, cause).into()
    }

    /// Of a request whose code has panicked.
    pub fn panicked() -> Self {
        ApiError::panicked().into()
    }

    /// An error of [`InProcess::open`], in the form of any other.
    pub fn not_opened(error: Error) -> Self {
        ApiError::at_start(error).into()
    }

    fn new(status: StatusCode, body: &impl Serialize) -> Self {
        let body = serde_json::value::to_raw_value(body).expect("a reply's types are JSON");
        Self { status: status.as_u16(), body }
    }
}

impl From<ApiError> for Ending {
    fn from(error: ApiError) -> Self {
        Self::new(error.status(), &error)
    }
}

impl InProcess {
    /// Returns once [`Config::models`] are fetched and loaded. It must be called within a Tokio runtime.
    ///
    /// # Errors
    ///
    /// Those of [`Service::new`] and [`Service::start`].
    pub async fn open(config: Config) -> Result<Self, Error> {
        let service = Arc::new(Service::new(config).await?);
        let opened =
            Self { router: router::in_process(service.clone()), service, is_open: watch::Sender::new(true) };
        if let Err(error) = opened.service.start().await {
            opened.close().await;
            return Err(error);
        }
        Ok(opened)
    }

    /// Makes a request of any route. The stream ends with [`Answered::End`]. Dropping it cancels the request.
    /// So does the end of `cancel`, after which the stream ends with the status 499.
    pub fn request<C: Future>(
        &self,
        method: &str,
        path: &str,
        body: Vec<u8>,
        cancel: C,
    ) -> impl Stream<Item = Answered> + use<C> {
        let request = Request::builder().method(method).uri(path).header(CONTENT_TYPE, "application/json");
        let answer = match request.body(Body::from(body)) {
            Ok(request) => {
                let response = self.router.clone().oneshot(request);
                response.map(|response| pieces(response.into_response())).flatten_stream().left_stream()
            }
            Err(cause) => {
                let refusal = Ending::refused(format_args!("the method or the path is not valid: {cause}"));
                stream::iter([Answered::End(refusal)]).right_stream()
            }
        };
        let mut is_open = self.is_open.subscribe();
        let closed = async move { _ = is_open.wait_for(|is_open| !is_open).await };
        end_early(
            end_early(answer, closed, ApiError::from(Error::Stopping).into()),
            cancel,
            Ending::cancelled(),
        )
    }

    /// Fails the requests that are left, saves the prompts that were reused, and returns when every worker has
    /// ended. The streams of those requests must be read or dropped meanwhile.
    pub async fn close(self) {
        self.is_open.send_replace(false);
        self.service.stop().await;
        let workers_ended = self.service.workers_ended();
        drop(self);
        workers_ended.await;
    }
}

/// Gives the pieces of an answer up to its end. If `signal` comes first, the answer is dropped, and has this ending.
fn end_early(
    answer: impl Stream<Item = Answered>,
    signal: impl Future,
    ending: Ending,
) -> impl Stream<Item = Answered> {
    async_stream::stream! {
        let mut answer = Box::pin(answer.take_until(signal));
        let last = loop {
            match answer.next().await {
                Some(event @ Answered::Event(_)) => yield event,
                last => break last.unwrap_or(Answered::End(ending)),
            }
        };
        drop(answer);
        yield last;
    }
}

/// Reads a response. A route writes each event of a stream as one chunk.
fn pieces(response: Response) -> impl Stream<Item = Answered> {
    let status = response.status();
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let event_prefix = match kind {
        "text/event-stream" => Some("data: "),
        "application/x-ndjson" => Some(""),
        _ => None,
    };
    let is_json = kind.starts_with("application/json");
    let mut chunks = response.into_body().into_data_stream();
    async_stream::stream! {
        let mut whole = Vec::new();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.expect("a route's body does not fail");
            let Some(prefix) = event_prefix else {
                whole.extend_from_slice(&chunk);
                continue;
            };
            for event in events_in(&chunk, prefix) {
                if is_failure(&event) {
                    return yield Answered::End(Ending::new(StatusCode::INTERNAL_SERVER_ERROR, &event));
                }
                yield Answered::Event(event);
            }
        }
        yield Answered::End(match serde_json::from_slice::<&RawValue>(&whole) {
            Ok(body) if is_json => Ending::new(status, &body),
            _ if whole.is_empty() => Ending::new(status, &json!(null)),
            _ => Ending::new(status, &String::from_utf8_lossy(&whole)),
        });
    }
}

/// Comments, the names of events and `[DONE]` are left out.
fn events_in(chunk: &[u8], prefix: &str) -> Vec<Box<RawValue>> {
    let lines = chunk.split(|&byte| byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line.strip_prefix(prefix.as_bytes())?).ok()).collect()
}

/// The event of a failure has the field `error`, in every dialect but that of Responses.
fn is_failure(event: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(borrow)]
        error: Option<&'a RawValue>,
        r#type: Option<&'a str>,
    }
    serde_json::from_str::<Event>(event.get())
        .is_ok_and(|event| event.error.is_some() || event.r#type == Some("response.failed"))
}
