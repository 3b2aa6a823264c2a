//! Declares each route once, for both the router and the OpenAPI document.

use axum::{
    Router, middleware,
    routing::{any, get, post},
};
use utoipa::{
    OpenApi,
    openapi::security::{Http, HttpAuthScheme, SecurityScheme},
};
use utoipa_axum::{router::OpenApiRouter, routes};
use utoipa_swagger_ui::SwaggerUi;

use super::{
    anthropic,
    app::App,
    error, llama, manager, ollama,
    openai::{chat, completions, decisions, embeddings, logits, models, prompts, responses},
    ops::{bench, cache_files, devices, engines, health, library, manage, metrics, page},
    rerank,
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
        // Otherwise it would be taken for the id of a response.
        .route("/v1/responses/compact", any(error::no_route))
        .route("/rerank", post(rerank::create))
        .route("/reranking", post(rerank::create))
        .route("/v1/reranking", post(rerank::create))
        .merge(SwaggerUi::new("/docs").url("/openapi.json", document).config(viewer))
        .merge(page::routes())
        .fallback(error::no_route)
        .method_not_allowed_fallback(error::wrong_method)
}

/// These name files, so only a server that belongs to one program has them.
pub(crate) fn private_routes() -> Router<App> {
    Router::new()
        .route("/cache/save", post(cache_files::save))
        .route("/cache/load", post(cache_files::load))
        .route_layer(middleware::from_fn(manager::require))
}

fn documented() -> OpenApiRouter<App> {
    let mut document = Document::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("api_key", bearer);
    OpenApiRouter::with_openapi(document)
        .routes(routes!(chat::create))
        .routes(routes!(completions::create))
        .routes(routes!(responses::create))
        .routes(routes!(responses::history::retrieve, responses::history::delete))
        .routes(routes!(responses::history::input_items))
        .routes(routes!(prompts::count_response))
        .routes(routes!(decisions::create))
        .routes(routes!(embeddings::create))
        .routes(routes!(logits::create))
        .routes(routes!(prompts::render))
        .routes(routes!(prompts::count_chat))
        .routes(routes!(models::list))
        .routes(routes!(models::retrieve))
        .routes(routes!(anthropic::create))
        .routes(routes!(anthropic::count_tokens))
        .routes(routes!(ollama::generate::chat))
        .routes(routes!(ollama::generate::generate))
        .routes(routes!(ollama::embed::embed))
        .routes(routes!(ollama::embed::embed_one))
        .routes(routes!(ollama::models::tags))
        .routes(routes!(ollama::models::ps))
        .routes(routes!(ollama::models::show))
        .routes(routes!(ollama::models::version))
        .routes(routes!(llama::infill::create))
        .routes(routes!(llama::tokens::tokenize))
        .routes(routes!(llama::tokens::detokenize))
        .routes(routes!(llama::tokens::apply_template))
        .routes(routes!(llama::props::props))
        .routes(routes!(llama::props::tokenizer_info))
        .routes(routes!(llama::props::adapters))
        .routes(routes!(rerank::create))
        .routes(routes!(rerank::create_as_cohere))
        .routes(routes!(library::list))
        .merge(for_managers())
        .routes(routes!(devices::list))
        .routes(routes!(engines::list))
        .routes(routes!(bench::run, bench::list))
        .routes(routes!(health::health))
        .routes(routes!(health::ready))
        .routes(routes!(health::banner))
        .routes(routes!(metrics::metrics))
}

fn for_managers() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(manage::pull))
        .routes(routes!(manage::cancel))
        .routes(routes!(manage::load))
        .routes(routes!(manage::pin))
        .routes(routes!(manage::unpin))
        .routes(routes!(manage::unload))
        .routes(routes!(manage::delete))
        .routes(routes!(ollama::manage::pull))
        .routes(routes!(ollama::manage::delete))
        .route_layer(middleware::from_fn(manager::require))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_generated_openapi_document_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/openapi.json");
        let generated = super::documented().into_openapi().to_pretty_json().unwrap() + "\n";
        if std::env::var_os("UPDATE_GENERATED").is_some() {
            std::fs::write(path, &generated).unwrap();
        }
        let committed = std::fs::read_to_string(path).unwrap();
        assert!(
            committed == generated,
            "run `UPDATE_GENERATED=1 tests/run quick generated`, and commit the result"
        );
    }
}
