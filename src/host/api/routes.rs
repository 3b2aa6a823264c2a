//! Declares each route once, for both the router and the OpenAPI document.

use axum::{Router, routing::get};
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::SwaggerUi;

use super::{
    app::App,
    error,
    openai::{chat, completions, decisions, embeddings, logits, models, prompts, responses},
    ops::{bench, devices, engines, health, metrics, page},
};

#[derive(OpenApi)]
#[openapi(info(title = "snapserve"), security((), ("api_key" = [])))]
struct Document;

pub(crate) fn routes() -> Router<App> {
    let (router, document) = documented().split_for_parts();
    // With no validator the viewer asks nothing of the network.
    let viewer = utoipa_swagger_ui::Config::from("/openapi.json").validator_url("none");
    router
        // An id may come with its slash unescaped, which OpenAPI cannot describe.
        .route("/v1/models/{id}/{*rest}", get(models::retrieve))
        .merge(SwaggerUi::new("/docs").url("/openapi.json", document).config(viewer))
        .merge(page::routes())
        .fallback(error::no_route)
        .method_not_allowed_fallback(error::wrong_method)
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
        .routes(routes!(decisions::create))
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
