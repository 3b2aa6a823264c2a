//! `GET /`: a page to chat, manage the library and run benchmarks. All of it is in the binary.

use axum::{
    Router,
    http::{
        HeaderMap, HeaderName, Method, StatusCode, Uri,
        header::{
            CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, IF_NONE_MATCH, REFERRER_POLICY,
            X_CONTENT_TYPE_OPTIONS, X_DNS_PREFETCH_CONTROL,
        },
    },
    response::{IntoResponse, Response},
    routing::get,
};
use include_dir::{Dir, include_dir};

use crate::host::api::{app::App, error};

/// `build.rs` has cargo watch this folder.
static WEB: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/web");
const HOME: &str = "/";
const FILES: &str = "/page/{*file}";

/// Whatever a model writes, the browser runs and fetches nothing but these files, and takes markup only from
/// the sanitiser.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; \
                      form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; \
                      trusted-types dompurify";
const HEADERS: [(HeaderName, &str); 5] = [
    (CONTENT_SECURITY_POLICY, POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Otherwise a browser looks up the host of every link that a model writes.
    (X_DNS_PREFETCH_CONTROL, "off"),
    (REFERRER_POLICY, "same-origin"),
    (CACHE_CONTROL, "no-cache"),
];

pub(crate) fn has(route: &str) -> bool {
    route == HOME || route == FILES
}

pub(crate) fn routes() -> Router<App> {
    Router::new().route(HOME, get(serve)).route(FILES, get(serve))
}

async fn serve(method: Method, uri: Uri, request: HeaderMap) -> Response {
    let name = uri.path().strip_prefix("/page/").unwrap_or("index.html").to_owned();
    let Some(file) = WEB.get_file(&name) else {
        return error::no_route(method, uri).await.into_response();
    };
    let contents: &'static [u8] = file.contents();
    let tag = format!("\"{:08x}\"", crc32fast::hash(contents));
    if request.get(IF_NONE_MATCH).is_some_and(|known| known.as_bytes() == tag.as_bytes()) {
        return (StatusCode::NOT_MODIFIED, HEADERS, [(ETAG, tag)]).into_response();
    }
    (HEADERS, [(ETAG, tag)], [(CONTENT_TYPE, content_type(&name))], contents).into_response()
}

fn content_type(name: &str) -> &'static str {
    match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js" | "mjs") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("woff2") => "font/woff2",
        _ => "text/plain; charset=utf-8",
    }
}
