//! `POST /v1/library/…`: pulls, loads, pins, unloads and deletes models.

use async_stream::stream;
use axum::{
    Json,
    extract::State,
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::library::PullStatus;
use crate::{
    host::{
        api::{
            app::App,
            body::{JsonBody, Undeclared},
            error::ApiError,
            fields::{RequestContext, TargetFields},
            sse,
        },
        registry::{ModelChoice, PullEvent},
    },
    shared::store::HubModel,
};

type Answer = Result<Json<Changed>, ApiError>;

#[derive(Deserialize, ToSchema)]
pub(crate) struct ModelName {
    #[schema(example = "org/repo:Q8_0")]
    model: String,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct PullRequest {
    /// A name or a URL on a hub, and never a path.
    #[schema(example = "org/repo:Q8_0")]
    model: String,
    /// Send the progress as events. The last has the `id`, and `done` for its `status`.
    stream: Option<bool>,
}

#[derive(Deserialize, ToSchema)]
pub(crate) struct LoadRequest {
    #[serde(flatten)]
    #[schema(value_type = TargetFields)]
    fields: Undeclared,
}

impl LoadRequest {
    /// The default model does not stand in for a name that is mistyped.
    async fn read(self, app: &App, mut context: RequestContext) -> Result<(String, ModelChoice), ApiError> {
        let choice = TargetFields::read(self.fields, &mut context, |_, _| false)?;
        let catalog = &app.service.registry.catalog;
        Ok((catalog.look_up(&catalog.name(choice.id.as_deref())?).await?.name, choice))
    }
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Changed {
    /// The model's id after a pull, and otherwise the name that was given.
    id: String,
}

/// Download or import a model
///
/// All who ask for one model share one pull, which goes on if they leave.
#[utoipa::path(post, path = "/v1/library/pull", operation_id = "pull_model", tag = "Library", request_body = PullRequest, responses(
    (status = 200, description = "It is stored; with `stream`, events and then `[DONE]`", content(
        (Changed = "application/json"),
        (Object = "text/event-stream"),
    )),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn pull(
    State(app): State<App>,
    JsonBody(request): JsonBody<PullRequest>,
) -> Result<Response, ApiError> {
    if request.stream != Some(true) {
        return Ok(Json(Changed { id: app.service.pull(&request.model).await?.id }).into_response());
    }
    let mut pull = app.service.registry.catalog.pull(&request.model)?;
    let events = stream! {
        let last: Value = loop {
            match pull.next().await {
                Ok(PullEvent::Progress(progress)) => yield sse::event(PullStatus::new(request.model.clone(), progress)),
                Ok(PullEvent::Done(file)) => break json!({"model": request.model, "status": "done", "id": file.id}),
                Err(error) => break json!(ApiError::from(error)),
            }
        };
        yield sse::event(last);
    };
    Ok(sse::respond(sse::until_done(events), app.service.config.ping_interval))
}

/// End a pull, and keep what it has downloaded for the next
#[utoipa::path(post, path = "/v1/library/cancel", operation_id = "cancel_model", tag = "Library", request_body = ModelName, responses(
    (status = 200, description = "It is done", body = Changed),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn cancel(State(app): State<App>, JsonBody(request): JsonBody<ModelName>) -> Answer {
    let name = HubModel::parse(&request.model).map(|model| model.to_string()).unwrap_or_default();
    if !app.service.registry.catalog.pulls.cancel(&name) {
        return Err(ApiError::invalid("model", "is not being pulled"));
    }
    Ok(Json(Changed { id: request.model }))
}

/// Load a model
#[utoipa::path(post, path = "/v1/library/load", operation_id = "load_model", tag = "Library", request_body = LoadRequest, responses(
    (status = 200, description = "It is done", body = Changed),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn load(
    State(app): State<App>,
    context: RequestContext,
    JsonBody(request): JsonBody<LoadRequest>,
) -> Answer {
    let (id, choice) = request.read(&app, context).await?;
    app.service.load(&choice).await?;
    Ok(Json(Changed { id }))
}

/// Load a model, and keep it loaded
#[utoipa::path(post, path = "/v1/library/pin", operation_id = "pin_model", tag = "Library", request_body = LoadRequest, responses(
    (status = 200, description = "It is done", body = Changed),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn pin(
    State(app): State<App>,
    context: RequestContext,
    JsonBody(request): JsonBody<LoadRequest>,
) -> Answer {
    let (id, choice) = request.read(&app, context).await?;
    app.service.pin(&choice).await?;
    Ok(Json(Changed { id }))
}

/// Let a pinned model be unloaded when it is idle
#[utoipa::path(post, path = "/v1/library/unpin", operation_id = "unpin_model", tag = "Library", request_body = ModelName, responses(
    (status = 200, description = "It is done", body = Changed),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn unpin(State(app): State<App>, JsonBody(request): JsonBody<ModelName>) -> Answer {
    app.service.unpin(&request.model).await?;
    Ok(Json(Changed { id: request.model }))
}

/// Unload a model once its requests have finished
#[utoipa::path(post, path = "/v1/library/unload", operation_id = "unload_model", tag = "Library", request_body = ModelName, responses(
    (status = 200, description = "It is done", body = Changed),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn unload(State(app): State<App>, JsonBody(request): JsonBody<ModelName>) -> Answer {
    app.service.unload(&request.model).await?;
    Ok(Json(Changed { id: request.model }))
}

/// Delete a stored model, or with no `:QUANT` all of its repository
#[utoipa::path(post, path = "/v1/library/delete", operation_id = "delete_model", tag = "Library", request_body = ModelName, responses(
    (status = 200, description = "It is done", body = Changed),
    (status = "default", description = "An error", body = ApiError),
))]
pub(crate) async fn delete(State(app): State<App>, JsonBody(request): JsonBody<ModelName>) -> Answer {
    app.service.delete(&request.model).await?;
    Ok(Json(Changed { id: request.model }))
}
