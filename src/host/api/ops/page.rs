//! `GET /`: a page to chat, watch the engines and run benchmarks. All of it is in the binary.

use axum::{
    Router,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    routing::get,
};

use crate::host::api::app::App;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("../../../../web/index.html")),
    ("/page/icon.svg", "image/svg+xml", include_str!("../../../../web/icon.svg")),
    ("/page/style.css", "text/css; charset=utf-8", include_str!("../../../../web/style.css")),
    ("/page/bench.js", SCRIPT, include_str!("../../../../web/bench.js")),
    ("/page/chat.js", SCRIPT, include_str!("../../../../web/chat.js")),
    ("/page/client.js", SCRIPT, include_str!("../../../../web/client.js")),
    ("/page/dom.js", SCRIPT, include_str!("../../../../web/dom.js")),
    ("/page/engines.js", SCRIPT, include_str!("../../../../web/engines.js")),
    ("/page/main.js", SCRIPT, include_str!("../../../../web/main.js")),
];
/// Whatever a model writes, the browser runs and fetches nothing but these files.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn has(route: &str) -> bool {
    FILES.iter().any(|(path, ..)| *path == route)
}

pub(crate) fn routes() -> Router<App> {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, text)))
    })
}
