//! Sends a reply as server-sent events.

use std::time::Duration;

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};

use super::response::{ChatChunk, Envelope};
use crate::{
    api::error::ApiError,
    pool::{Progress, Ticket},
};

/// The stream owns the ticket, so a client that leaves cancels the job.
pub(super) fn respond(
    mut ticket: Ticket,
    model: String,
    include_usage: bool,
    ping: Option<Duration>,
) -> Response {
    let events = async_stream::stream! {
        // Load tools take the first chunk for the first token, so the role waits for that.
        let mut progress = ticket.next().await;
        let envelope = Envelope::new(model, ticket.placement());
        if progress.is_ok() {
            yield Event::default().json_data(ChatChunk::opening(&envelope));
        }
        let mut calls = 0;
        let end = loop {
            match progress {
                Ok(Progress::Part(part)) => yield Event::default().json_data(ChatChunk::part(&envelope, part, &mut calls)),
                Ok(Progress::Finished(outcome)) => break Ok(outcome),
                Err(error) => break Err(ApiError::from(error)),
            }
            progress = ticket.next().await;
        };
        match end {
            Ok(outcome) => {
                yield Event::default().json_data(ChatChunk::closing(&envelope, &outcome));
                if include_usage {
                    yield Event::default().json_data(ChatChunk::usage(&envelope, &outcome));
                }
            }
            Err(error) => yield Event::default().json_data(error),
        }
        yield Ok(Event::default().data("[DONE]"));
    };
    // Without this header nginx holds the events back.
    let headers = [("x-accel-buffering", "no")];
    match ping {
        Some(interval) => {
            (headers, Sse::new(events).keep_alive(KeepAlive::new().interval(interval))).into_response()
        }
        None => (headers, Sse::new(events)).into_response(),
    }
}
