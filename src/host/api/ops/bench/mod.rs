//! `POST /bench` and `GET /bench`.

mod request;

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
    response::{IntoResponse, Response, sse::Event},
};
use futures_util::Stream;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tokio::sync::mpsc;
use utoipa::{IntoParams, ToSchema};

use self::request::BenchRequest;
use crate::{
    host::{
        api::{app::App, body::JsonBody, error::ApiError, sse},
        error::within,
        service::{
            Service,
            bench::{BenchActivity, BenchReport, BenchSummary, Cell},
        },
        telemetry::Traffic,
    },
    shared::store::Reports,
};

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum BenchReply {
    Cell(Box<BenchReport>),
    Matrix(Box<BenchMatrix>),
}

#[derive(Serialize, ToSchema)]
struct BenchMatrix {
    reports: Vec<BenchReport>,
    failures: Vec<BenchFailure>,
    #[serde(flatten)]
    summary: BenchSummary,
}

#[derive(Serialize, ToSchema)]
struct BenchFailure {
    cell_id: String,
    #[serde(flatten)]
    error: ApiError,
}

/// Measure a cell or a matrix
///
/// No run reuses the cache or ends early, and each has the machine to itself. Other requests are served
/// between runs. In a matrix, a cell that fails is listed and the rest go on. Leaving cancels it.
#[utoipa::path(post, path = "/bench", operation_id = "run_bench", tag = "Operations", request_body = BenchRequest, responses(
    (status = 200, description = "A cell's report, or a matrix's; with `stream`, events and then `[DONE]`", content(
        (BenchReply = "application/json"),
        (Object = "text/event-stream"),
    )),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn run(
    State(app): State<App>,
    JsonBody(request): JsonBody<BenchRequest>,
) -> Result<Response, ApiError> {
    let is_matrix = request.is_matrix();
    let stream = request.stream == Some(true);
    let cells = request.cells(&app)?;
    let reply = match &cells[..] {
        _ if stream => {
            return Ok(sse::respond(
                sse::until_done(events(app.clone(), cells)),
                app.service.config.ping_interval,
            ));
        }
        [cell] if !is_matrix => BenchReply::Cell(measure(&app.service, cell, drop).await?.into()),
        _ => BenchReply::Matrix(matrix(&app.service, cells, drop).await.into()),
    };
    Ok(Json(reply).into_response())
}

async fn measure(
    service: &Service,
    cell: &Cell,
    on_activity: impl FnMut(BenchActivity),
) -> Result<BenchReport, ApiError> {
    service.bench(cell, on_activity).await.map_err(|error| ApiError::from(error).renamed("compute", "device"))
}

async fn matrix(service: &Service, cells: Vec<Cell>, tell: impl Fn(Value)) -> BenchMatrix {
    let mut reports = Vec::new();
    let mut failures = Vec::new();
    for (index, cell) in cells.iter().enumerate() {
        tell(json!({"type": "cell", "cell_id": cell.id, "cell": index + 1, "cells": cells.len()}));
        match measure(service, cell, |activity| tell(json!(activity))).await {
            Ok(report) => {
                tell(json!({"type": "report", "report": report}));
                reports.push(report);
            }
            Err(error) => {
                let failure = BenchFailure { cell_id: cell.id.clone(), error };
                tell(json!({"type": "failure", "failure": failure}));
                failures.push(failure);
            }
        }
    }
    let summary = BenchSummary::of(&reports);
    tell(json!({"type": "summary", "summary": summary}));
    BenchMatrix { reports, failures, summary }
}

/// The stream drives the matrix, so a client that leaves cancels it.
fn events(app: App, cells: Vec<Cell>) -> impl Stream<Item = Event> {
    async_stream::stream! {
        let (sender, mut told) = mpsc::unbounded_channel();
        let mut running = std::pin::pin!(matrix(&app.service, cells, move |event| _ = sender.send(event)));
        while let Some(event) = tokio::select! { event = told.recv() => event, _ = &mut running => None } {
            yield sse::event(event);
        }
        while let Ok(event) = told.try_recv() {
            yield sse::event(event);
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Selection {
    /// The most reports.
    #[param(default = 50, maximum = 1000)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct BenchList {
    /// The newest first, each as it was given when it was made.
    #[schema(value_type = Vec<Object>)]
    reports: Vec<Box<RawValue>>,
    live: Vec<Traffic>,
    /// One for each stored report that cannot be read.
    warnings: Vec<String>,
}

/// The stored reports, and percentiles of live traffic
#[utoipa::path(get, path = "/bench", operation_id = "list_bench", tag = "Operations", params(Selection), responses(
    (status = 200, description = "Both", body = BenchList),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn list(
    State(app): State<App>,
    selection: Result<Query<Selection>, QueryRejection>,
) -> Result<Json<BenchList>, ApiError> {
    let selection =
        selection.map_err(|cause| ApiError::invalid("limit", format_args!("is not valid: {cause}")))?;
    let limit = within("limit", selection.limit, 0..=1000, 50)?;
    let stored = Reports::new(&app.service.config.data_dir);
    let read = tokio::task::spawn_blocking(move || stored.newest(limit));
    let (reports, warnings) = read.await.expect("reading the store does not panic");
    Ok(Json(BenchList { reports, live: app.service.metrics.traffic(), warnings }))
}
