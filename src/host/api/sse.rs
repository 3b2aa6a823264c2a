//! Sends a stream of JSON events.

use std::time::Duration;

use axum::response::{
    IntoResponse, Response, Sse,
    sse::{Event, KeepAlive},
};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;

pub(super) fn event(data: impl Serialize) -> Event {
    Event::default().json_data(data).expect("a reply's types are JSON")
}

/// An event that has its type as its name.
pub(super) fn named(name: &str, data: impl Serialize) -> Event {
    Event::default().event(name).json_data(data).expect("a reply's types are JSON")
}

/// Ends the events with `[DONE]`, as OpenAI does.
pub(super) fn until_done(events: impl Stream<Item = Event>) -> impl Stream<Item = Event> {
    events.chain(stream::iter([Event::default().data("[DONE]")]))
}

/// The stream must own its reply, so that a client that leaves cancels the jobs.
pub(super) fn respond(
    events: impl Stream<Item = Event> + Send + 'static,
    ping: Option<Duration>,
) -> Response {
    let events = Sse::new(events.map(Ok::<_, std::convert::Infallible>));
    // Without this header nginx holds the events back.
    let headers = [("x-accel-buffering", "no")];
    match ping {
        Some(interval) => (headers, events.keep_alive(KeepAlive::new().interval(interval))).into_response(),
        None => (headers, events).into_response(),
    }
}
