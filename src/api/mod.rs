//! The HTTP routes. Each is declared once, for both the router and the OpenAPI document.

mod bench;
mod body;
mod chat;
mod devices;
mod engines;
mod error;
mod health;
mod metrics;
mod models;

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::DefaultBodyLimit, routing::get};
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::OpenApi;
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::SwaggerUi;

use self::error::ApiError;
use crate::{
    config::Config,
    device::Choice,
    pool::{Plan, Pool},
};

#[derive(OpenApi)]
#[openapi(info(title = "snapserve"))]
struct Document;

#[derive(Clone)]
struct App {
    pool: Arc<Pool>,
    ping_interval: Option<Duration>,
}

pub(crate) fn router(pool: Arc<Pool>, config: &Config) -> Router {
    let (router, document) = documented().split_for_parts();
    // With no validator the viewer asks nothing of the network.
    let viewer = utoipa_swagger_ui::Config::from("/openapi.json").validator_url("none");
    router
        // An id may come with its slash unescaped, which OpenAPI cannot describe.
        .route("/v1/models/{id}/{*rest}", get(models::retrieve))
        .merge(SwaggerUi::new("/docs").url("/openapi.json", document).config(viewer))
        .fallback(error::no_route)
        .method_not_allowed_fallback(error::wrong_method)
        .layer(DefaultBodyLimit::max(body::MAX_BYTES))
        .layer(CatchPanicLayer::custom(error::panicked))
        .with_state(App { pool, ping_interval: config.ping_interval })
}

fn documented() -> OpenApiRouter<App> {
    OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(chat::create))
        .routes(routes!(models::list))
        .routes(routes!(models::retrieve))
        .routes(routes!(devices::list))
        .routes(routes!(engines::list))
        .routes(routes!(bench::run))
        .routes(routes!(health::health))
        .routes(routes!(health::ready))
        .routes(routes!(metrics::metrics))
}

impl App {
    /// The model that a request names, or the only one named at start, with the name to answer under.
    /// `compute` is what the request's field `param` asks for, and `choice` the rest of its choice.
    async fn plan(
        &self,
        name: Option<String>,
        (param, compute): (&str, Option<String>),
        mut choice: Choice,
    ) -> Result<(String, Plan), ApiError> {
        let compute = compute.filter(|compute| !compute.is_empty()).map(|compute| compute.parse());
        choice.compute = compute.transpose().map_err(|cause: String| ApiError::invalid(param, cause))?;
        let name = name
            .filter(|name| !name.is_empty())
            .or_else(|| self.pool.catalog().only_model().map(String::from));
        let name =
            name.ok_or_else(|| ApiError::invalid("model", "is required; `GET /v1/models` lists the models"))?;
        let plan = self.pool.plan(&name, choice).await.map_err(|error| ApiError::of_pool(error, param))?;
        Ok((name, plan))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_committed_openapi_document_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/openapi.json");
        let generated = super::documented().into_openapi().to_pretty_json().unwrap() + "\n";
        if std::env::var_os("UPDATE_OPENAPI").is_some() {
            std::fs::write(path, &generated).unwrap();
        }
        let committed = std::fs::read_to_string(path).unwrap();
        assert!(committed == generated, "run `UPDATE_OPENAPI=1 cargo test openapi`, and commit the result");
    }
}
