//! The routes with their middleware, over the fake worker: no model and no socket.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Request, StatusCode},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tower::ServiceExt;

use super::router::router;
use crate::{
    host::service::tests::{config, fake},
    shared::config::Config,
};

const CHAT: &str = "/v1/chat/completions";

struct Client {
    router: Router,
    key: &'static str,
    _dir: TempDir,
}

impl Client {
    /// Of a server with the models `echo` and `embed`.
    async fn new(adjust: impl FnOnce(&mut Config)) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut config = config(dir.path(), &["echo", "embed"]);
        adjust(&mut config);
        let service = fake(config).await;
        service.start().await.unwrap();
        Self { router: router(Arc::new(service), true, false), key: "", _dir: dir }
    }

    async fn post_for_text(&self, route: &str, body: Value) -> (StatusCode, String) {
        let request = Request::post(route).header("host", "localhost").header("x-api-key", self.key);
        let response =
            self.router.clone().oneshot(request.body(Body::from(body.to_string())).unwrap()).await.unwrap();
        let status = response.status();
        (status, String::from_utf8(to_bytes(response.into_body(), usize::MAX).await.unwrap().into()).unwrap())
    }

    async fn post(&self, route: &str, body: Value) -> (StatusCode, Value) {
        let (status, text) = self.post_for_text(route, body).await;
        (status, serde_json::from_str(&text).unwrap())
    }
}

/// A chat request with these fields too.
fn chat(fields: Value) -> Value {
    let mut request = json!({"model": "echo", "messages": [{"role": "user", "content": "Hi there"}]});
    request.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    request
}

#[tokio::test]
async fn every_dialect_gives_the_services_reply() {
    let client = Client::new(|_| {}).await;
    let (_, reply) = client.post(CHAT, chat(json!({"stop": "the"}))).await;
    assert_eq!(reply["choices"][0]["message"]["content"], "Hi ");
    assert_eq!([&reply["choices"][0]["finish_reason"], &reply["device"]], ["stop", "cpu"]);

    let (_, reply) = client
        .post("/v1/completions", json!({"model": "echo", "prompt": ["ab", "cde"], "max_tokens": 2}))
        .await;
    assert_eq!([&reply["choices"][0]["text"], &reply["choices"][1]["text"]], ["ab", "cd"]);
    assert_eq!(reply["usage"]["prompt_tokens"], 5);

    let (_, reply) = client.post("/v1/responses", json!({"model": "echo", "input": "Hi"})).await;
    assert_eq!(reply["output"][0]["content"][0]["text"], "Hi");

    let (_, reply) =
        client.post("/v1/embeddings", json!({"model": "embed", "input": "four", "dimensions": 1})).await;
    assert_eq!(reply["data"][0]["embedding"], json!([1.0]));
}

#[tokio::test]
async fn a_stream_warns_in_its_first_chunk_alone_and_ends_with_done() {
    let client = Client::new(|_| {}).await;
    let (_, text) = client.post_for_text(CHAT, chat(json!({"stream": true, "nctx": 999}))).await;
    let events = Vec::from_iter(text.lines().filter_map(|line| line.strip_prefix("data: ")));
    let (last, chunks) = events.split_last().unwrap();
    let chunks: Vec<Value> = chunks.iter().map(|chunk| serde_json::from_str(chunk).unwrap()).collect();
    let content: String =
        chunks.iter().filter_map(|chunk| chunk["choices"][0]["delta"]["content"].as_str()).collect();
    assert_eq!((content.as_str(), *last), ("Hi there", "[DONE]"));
    assert_eq!(
        chunks[0]["warnings"],
        json!(["`nctx` is cut to the 64 tokens that the model is served with"])
    );
    assert!(chunks[1..].iter().all(|chunk| chunk["warnings"].is_null()));
}

#[tokio::test]
async fn a_refusal_names_the_field() {
    let client = Client::new(|_| {}).await;
    let user = |content| json!({"messages": [{"role": "user", "content": content}]});
    for (fields, param) in [
        (json!({"temperature": 250}), "temperature"),
        (json!({"temperature": "hot"}), "temperature"),
        (json!({"max_tokens": 0}), "max_tokens"),
        (json!({"max_completion_tokens": 0}), "max_completion_tokens"),
        (json!({"stop": ["x".repeat(1025)]}), "stop"),
        (json!({"stop": 3}), "stop"),
        (json!({"n": 0}), "n"),
        (json!({"ngl": "all"}), "ngl"),
        (json!({"top_logprobs": 2}), "top_logprobs"),
        (json!({"logprobs": true, "top_logprobs": 21}), "top_logprobs"),
        (json!({"tools": [{"type": "function"}]}), "tools[0].function"),
        (json!({"xtc_probability": 2}), "xtc_probability"),
        (json!({"tool_choice": "required"}), "tool_choice"),
        (json!({"tool_choice": {"type": "function", "function": {"name": "f"}}}), "tool_choice"),
        (json!({"logit_bias": {"-1": 1}}), "logit_bias"),
        (json!({"logit_bias": {"1": 101}}), "logit_bias"),
        (json!({"grammar_path": "/etc/passwd"}), "grammar_path"),
        (json!({"chat_template_kwargs": {"messages": []}}), "chat_template_kwargs"),
        (json!({"response_format": {"type": "json_object"}, "grammar": "root ::= x"}), "grammar"),
        (json!({"messages": [{"role": "robot", "content": "4"}]}), "messages[0].role"),
        (json!({"messages": [{"role": "assistant", "tool_calls": [{}]}]}), "messages[0].tool_calls[0]"),
        (user(Value::Null), "messages[0].content"),
        (user(json!([{"type": "image_url"}])), "messages[0].content[0].image_url"),
        (user(json!([{"type": "file"}])), "messages[0].content[0]"),
    ] {
        let (status, reply) = client.post(CHAT, chat(fields)).await;
        assert_eq!((status, &reply["error"]["param"]), (StatusCode::BAD_REQUEST, &json!(param)), "{reply}");
    }
}

#[tokio::test]
async fn fields_that_ask_for_nothing_are_accepted() {
    let fields = json!({"n": 1, "tools": [], "logit_bias": {}, "logprobs": false, "audio": null, "user": "u", "top_p": null});
    assert_eq!(Client::new(|_| {}).await.post(CHAT, chat(fields)).await.0, StatusCode::OK);
}

#[tokio::test]
async fn the_services_errors_get_their_status_and_code_and_each_routes_name_for_the_field() {
    let client = Client::new(|_| {}).await;
    let long = "a".repeat(100);
    for (route, body, status, code, param) in [
        (CHAT, chat(json!({"model": "org/absent"})), 404, "model_not_found", "model"),
        (CHAT, chat(json!({"model": "embed"})), 400, "model_not_supported", "model"),
        (CHAT, chat(json!({"compute": "gpu"})), 400, "device_unavailable", "compute"),
        ("/bench", json!({"model": "echo", "device": "gpu"}), 400, "device_unavailable", "device"),
        (
            "/v1/completions",
            json!({"model": "echo", "prompt": long}),
            400,
            "context_length_exceeded",
            "prompt",
        ),
        ("/v1/responses", json!({"model": "echo", "input": long}), 400, "context_length_exceeded", "input"),
    ] {
        let (got, reply) = client.post(route, body).await;
        assert_eq!(
            json!([got.as_u16(), reply["error"]["code"], reply["error"]["param"]]),
            json!([status, code, param])
        );
    }
}

#[tokio::test]
async fn a_users_key_opens_chats_and_not_benchmarks() {
    let mut client = Client::new(|config| config.api_keys = vec!["user".into()]).await;
    assert_eq!(client.post(CHAT, chat(json!({}))).await.0, StatusCode::UNAUTHORIZED);
    client.key = "user";
    assert_eq!(client.post(CHAT, chat(json!({}))).await.0, StatusCode::OK);
    assert_eq!(client.post("/bench", json!({})).await.0, StatusCode::FORBIDDEN);
}
