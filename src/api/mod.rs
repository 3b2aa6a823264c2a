//! The HTTP routes. Each is declared once, for both the router and the OpenAPI document.

mod access;
mod attachments;
mod bench;
mod body;
mod chat;
mod completions;
mod devices;
mod embeddings;
mod engines;
mod error;
mod health;
mod intake;
mod limits;
mod logits;
mod logprobs;
mod metrics;
mod models;
mod observer;
mod page;
mod prompts;
mod reasoning;
mod reply;
mod responses;
mod settings;
mod sse;
mod target;
mod texts;
mod tools;
mod usage;

use std::{sync::Arc, time::Duration};

use axum::{Router, middleware, routing::get};
use tower_http::catch_panic::CatchPanicLayer;
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::SwaggerUi;

pub(crate) use self::{
    access::Access,
    intake::{Surplus, slow_head},
};
use self::{attachments::Fetcher, intake::Intake};
use crate::pool::Pool;

#[derive(OpenApi)]
#[openapi(info(title = "snapserve"), security((), ("api_key" = [])))]
struct Document;

#[derive(Clone)]
struct App {
    pool: Arc<Pool>,
    ping_interval: Option<Duration>,
    media_hosts: Arc<[String]>,
}

pub(crate) fn router(pool: Arc<Pool>, access: Access) -> Router {
    let config = &pool.config;
    let (router, document) = documented().split_for_parts();
    // With no validator the viewer asks nothing of the network.
    let viewer = utoipa_swagger_ui::Config::from("/openapi.json").validator_url("none");
    let router = router
        // An id may come with its slash unescaped, which OpenAPI cannot describe.
        .route("/v1/models/{id}/{*rest}", get(models::retrieve))
        .merge(SwaggerUi::new("/docs").url("/openapi.json", document).config(viewer))
        .merge(page::routes())
        .fallback(error::no_route)
        .method_not_allowed_fallback(error::wrong_method)
        .layer(middleware::from_fn_with_state(Arc::new(Intake::new(config)), intake::receive));
    access
        .guard(router)
        .layer(CatchPanicLayer::custom(error::panicked))
        .layer(middleware::from_fn_with_state(pool.metrics.clone(), observer::observe))
        .with_state(App {
            ping_interval: config.ping_interval,
            media_hosts: config.media_hosts.clone().into(),
            pool,
        })
}

fn documented() -> OpenApiRouter<App> {
    let mut document = Document::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("api_key", bearer);
    OpenApiRouter::with_openapi(document)
        .routes(routes!(chat::create))
        .routes(routes!(completions::create))
        .routes(routes!(responses::create))
        .routes(routes!(prompts::count_response))
        .routes(routes!(embeddings::create))
        .routes(routes!(logits::create))
        .routes(routes!(prompts::render))
        .routes(routes!(prompts::count_chat))
        .routes(routes!(models::list))
        .routes(routes!(models::retrieve))
        .routes(routes!(devices::list))
        .routes(routes!(engines::list))
        .routes(routes!(bench::run, bench::list))
        .routes(routes!(health::health))
        .routes(routes!(health::ready))
        .routes(routes!(health::banner))
        .routes(routes!(metrics::metrics))
}

impl App {
    fn fetcher(&self) -> Fetcher {
        Fetcher::new(self.media_hosts.clone())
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
