//! The stored side of responses: going on from one, keeping one, and the routes that read and delete them.

use std::{collections::HashSet, sync::Arc};

use axum::{
    Extension, Json,
    extract::{
        Path, Query, State,
        rejection::{PathRejection, QueryRejection},
    },
    http::{StatusCode, header},
    response::IntoResponse,
};
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa::IntoParams;

use super::output::ResponseObject;
use crate::host::{
    api::{
        app::App,
        error::ApiError,
        limits,
        reply::new_id,
        stored::{Item, ResponseStore, StoredResponse},
    },
    error::{at_most, within},
    registry::Caller,
};

/// The items before a response.
pub(super) struct History {
    /// Those of the previous response, and then the request's own.
    pub items: Vec<Arc<Item>>,
    /// Where the request's own begin.
    pub own: usize,
}

impl History {
    pub(super) fn new(
        store: &ResponseStore,
        caller: Caller,
        previous: Option<&str>,
        input: Vec<Value>,
    ) -> Result<Self, ApiError> {
        let previous =
            previous.map(|id| store.get(caller, id).ok_or_else(|| gone("previous_response_id", id)));
        let mut items =
            Vec::from_iter(previous.transpose()?.iter().flat_map(|previous| previous.items()).cloned());
        let own = items.len();
        at_most("input", own + input.len(), limits::MESSAGES, "items")?;
        let found = store.items(caller, &HashSet::from_iter(input.iter().filter_map(reference)));
        for (index, item) in input.into_iter().enumerate() {
            items.push(match reference(&item) {
                Some(id) => found.get(id).cloned().ok_or_else(|| gone(&format!("input[{index}]"), id))?,
                None => Item::new(&with_id(item)),
            });
        }
        // A few references can stand for far more than a body may hold.
        at_most(
            "input",
            items.iter().map(|item| item.bytes()).sum(),
            limits::BODY_BYTES,
            "bytes, with what it refers to",
        )?;
        Ok(Self { items, own })
    }

    /// Gives whether the response was kept.
    pub(super) fn keep(self, store: &ResponseStore, caller: Caller, response: &ResponseObject) -> bool {
        let output = response.output.iter().map(|item| Item::new(&json!(item))).collect();
        let json = json!(response).to_string();
        store.put(caller, StoredResponse { id: response.id.clone(), json, input: self.items, output })
    }
}

/// The id of the stored item that this one stands for.
fn reference(item: &Value) -> Option<&str> {
    let is_reference = item["type"] == "item_reference" || item["type"].is_null() && item["role"].is_null();
    item["id"].as_str().filter(|_| is_reference)
}

/// A message gets the form in which it is listed, too.
fn with_id(mut item: Value) -> Value {
    let Some(fields) = item.as_object_mut() else { return item };
    fields.entry("id").or_insert_with(|| new_id("item_").into());
    if fields.contains_key("role") {
        fields.entry("type").or_insert("message".into());
    }
    if item["type"] == "message" && item["content"].is_string() {
        item["content"] = match item["role"] == "assistant" {
            true => json!([{"type": "output_text", "text": item["content"], "annotations": []}]),
            false => json!([{"type": "input_text", "text": item["content"]}]),
        };
    }
    item
}

fn gone(param: &str, id: &str) -> ApiError {
    let complaint = format!(
        "names `{id:.100}`, which is not stored for this key; send the whole conversation as `input`"
    );
    ApiError::invalid(param, complaint).coded("previous_response_not_found")
}

type Id = Result<Path<String>, PathRejection>;

fn not_found() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, Some("not_found"), "no such response is stored for this key")
        .about("id")
}

fn find(app: &App, caller: Caller, id: Id) -> Result<Arc<StoredResponse>, ApiError> {
    id.ok().and_then(|Path(id)| app.responses.get(caller, &id)).ok_or_else(not_found)
}

/// A stored response
#[utoipa::path(get, path = "/v1/responses/{id}", operation_id = "retrieve_response", tag = "OpenAI",
    params(("id" = String, Path)),
    responses(
        (status = 200, description = "The response", body = ResponseObject),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(crate) async fn retrieve(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    id: Id,
) -> Result<impl IntoResponse, ApiError> {
    Ok(([(header::CONTENT_TYPE, "application/json")], find(&app, caller, id)?.json.clone()))
}

/// Delete a stored response
///
/// A later response that went on from it keeps its own copy of the conversation.
#[utoipa::path(delete, path = "/v1/responses/{id}", operation_id = "delete_response", tag = "OpenAI",
    params(("id" = String, Path)),
    responses(
        (status = 200, description = "Its `id`, and `deleted`", body = Object),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(crate) async fn delete(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    id: Id,
) -> Result<Json<Value>, ApiError> {
    let Path(id) = id.ok().filter(|Path(id)| app.responses.delete(caller, id)).ok_or_else(not_found)?;
    Ok(Json(json!({"id": id, "object": "response.deleted", "deleted": true})))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Page {
    /// The id of the last item of the page before.
    after: Option<String>,
    #[param(default = 20, minimum = 1, maximum = 100)]
    limit: Option<usize>,
    /// `asc` or `desc`.
    #[param(default = "desc")]
    order: Option<String>,
}

/// The items before a stored response
#[utoipa::path(get, path = "/v1/responses/{id}/input_items", operation_id = "list_input_items", tag = "OpenAI",
    params(("id" = String, Path), Page),
    responses(
        (status = 200, description = "A page of them, in `data`", body = Object),
        (status = "default", description = "An error", body = ApiError),
    ),
)]
pub(crate) async fn input_items(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    id: Id,
    page: Result<Query<Page>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    let Query(page) = page.map_err(|cause| ApiError::new(StatusCode::BAD_REQUEST, None, cause))?;
    let limit = within("limit", page.limit, 1..=100, 20)?;
    let mut items = find(&app, caller, id)?.input.clone();
    if page.order.as_deref() != Some("asc") {
        items.reverse();
    }
    if let Some(after) = page.after {
        let last = items.iter().rposition(|item| item.id == after);
        items.drain(..=last.ok_or_else(|| ApiError::invalid("after", "is not the id of one of the items"))?);
    }
    let has_more = items.len() > limit;
    items.truncate(limit);
    let [first_id, last_id] = [items.first(), items.last()].map(|item| item.map(|item| &item.id));
    let data = Vec::from_iter(items.iter().map(|item| item.value()));
    Ok(Json(
        json!({"object": "list", "data": data, "first_id": first_id, "last_id": last_id, "has_more": has_more}),
    ))
}
