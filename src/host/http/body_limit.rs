//! Reads a request's body whole, within limits on its size, its pace, and all bodies together.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody},
    extract::{Request, State},
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{
    host::{
        api::{error::ApiError, limits},
        patience::{Patience, within},
    },
    shared::config::Config,
};

/// So much of each body is not counted, so that large requests cannot keep small ones out.
const FREE_BYTES: usize = 64 << 10;

/// Marks a request that came on a connection beyond the limit.
#[derive(Clone)]
pub(crate) struct Surplus;

pub(super) struct BodyLimit {
    room: Semaphore,
    timeout: Duration,
    max_connections: usize,
}

pub(super) async fn receive(
    State(limit): State<Arc<BodyLimit>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    // A supervisor must not take a busy server for a dead one.
    if request.extensions().get::<Surplus>().is_some() && request.uri().path() != "/health" {
        let message = format!(
            "the server is at its limit of {} connections (--max-connections)",
            limit.max_connections
        );
        return Err(
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, Some("too_many_connections"), message).closing()
        );
    }
    let (head, body) = request.into_parts();
    let (bytes, _room) = limit.read(body).await.map_err(ApiError::closing)?;
    Ok(next.run(Request::from_parts(head, bytes.into())).await)
}

impl BodyLimit {
    pub(super) fn new(config: &Config) -> Self {
        Self {
            room: Semaphore::new(limits::BYTES_IN_FLIGHT),
            timeout: config.client_timeout,
            max_connections: config.max_connections(),
        }
    }

    /// Room is taken as bytes come: a length that is only declared holds none.
    async fn read(&self, body: Body) -> Result<(Vec<u8>, SemaphorePermit<'_>), ApiError> {
        check_size(body.size_hint().lower())?;
        let mut patience = Patience::new(self.timeout);
        let mut chunks = body.into_data_stream();
        let mut bytes = Vec::new();
        let mut room = self.take(0)?;
        loop {
            let next = patience.wait(within(self.timeout, chunks.next())).await.flatten();
            match next.ok_or_else(|| too_slow("body", self.timeout))? {
                Some(Ok(chunk)) => {
                    let length = bytes.len() + chunk.len();
                    check_size(length as u64)?;
                    room.merge(self.take(length.saturating_sub(FREE_BYTES) - room.num_permits())?);
                    bytes.extend_from_slice(&chunk);
                    patience
                        .extend(Duration::from_secs_f64(chunk.len() as f64 / limits::SLOWEST_BODY as f64));
                }
                Some(Err(cause)) => {
                    return Err(ApiError::new(
                        StatusCode::BAD_REQUEST,
                        None,
                        format!("the body cannot be read: {cause}"),
                    ));
                }
                None => return Ok((bytes, room)),
            }
        }
    }

    fn take(&self, bytes: usize) -> Result<SemaphorePermit<'_>, ApiError> {
        self.room.try_acquire_many(bytes as u32).map_err(|_| {
            let message = format!(
                "the bodies of all waiting requests are at their limit of {} bytes",
                limits::BYTES_IN_FLIGHT
            );
            ApiError::new(StatusCode::TOO_MANY_REQUESTS, Some("queue_full"), message)
        })
    }
}

fn check_size(bytes: u64) -> Result<(), ApiError> {
    if bytes > limits::BODY_BYTES as u64 {
        let message = format!("the body is over the limit of {} bytes", limits::BODY_BYTES);
        return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, None, message));
    }
    Ok(())
}

fn too_slow(part: &str, timeout: Duration) -> ApiError {
    let message = format!("the request's {part} came too slowly for the --client-timeout of {timeout:?}");
    ApiError::new(StatusCode::REQUEST_TIMEOUT, Some("request_timeout"), message)
}

/// The whole answer to a request whose head never ended, which therefore reaches no route.
pub(crate) fn slow_head(timeout: Duration) -> String {
    let body = serde_json::json!(too_slow("head", timeout)).to_string();
    let head = "HTTP/1.1 408 Request Timeout\r\nconnection: close\r\ncontent-type: application/json";
    format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}
