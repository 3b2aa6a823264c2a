//! `POST /api/chat` and `POST /api/generate`.

use axum::{extract::State, response::Response};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    options,
    response::{self, Route},
};
use crate::{
    host::{
        api::{
            app::App,
            body::{JsonBody, Undeclared},
            error::ApiError,
            fields::{
                self, ChatFields, ChatTool, Generation, Reasoning, ReasoningFields, RequestContext, Toolbox,
            },
            limits,
        },
        error::at_most,
    },
    shared::job::{Answer, Infill, Message, PromptInput, Role, ToolCall},
};

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"messages": [{"role": "user", "content": "Why is the sky blue?"}], "options": {"num_predict": 64}}))]
pub(crate) struct OllamaChatRequest {
    /// With none, the model is loaded, or with a `keep_alive` of 0 unloaded.
    messages: Option<Vec<OllamaMessage>>,
    tools: Option<Vec<ChatTool>>,
    #[serde(flatten)]
    shared: OllamaFields,
}

#[derive(Deserialize, ToSchema)]
#[schema(example = json!({"prompt": "Why is the sky blue?", "options": {"num_predict": 64}}))]
pub(crate) struct OllamaGenerateRequest {
    /// With none, the model is loaded, or with a `keep_alive` of 0 unloaded.
    prompt: Option<String>,
    /// The text after the gap that is to be filled in.
    suffix: Option<String>,
    system: Option<String>,
    /// In base64.
    images: Option<Vec<String>>,
    /// Apply no template.
    raw: Option<bool>,
    #[serde(flatten)]
    shared: OllamaFields,
}

/// `model`, `think`, and the sampling fields in `options` are as in a chat. `stream` is true by default.
#[derive(Deserialize, ToSchema)]
struct OllamaFields {
    /// `json`, or a JSON schema.
    format: Option<Value>,
    logprobs: Option<bool>,
    top_logprobs: Option<usize>,
    #[serde(flatten)]
    #[schema(ignore)]
    rest: Undeclared,
}

#[derive(Deserialize, ToSchema)]
struct OllamaMessage {
    role: String,
    content: Option<String>,
    thinking: Option<String>,
    /// In base64.
    images: Option<Vec<String>>,
    tool_calls: Option<Vec<OllamaCall>>,
    /// Of a tool's result. Without `tool_call_id`, it answers the first open call of this tool.
    tool_name: Option<String>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize, ToSchema)]
struct OllamaCall {
    id: Option<String>,
    function: OllamaFunction,
}

#[derive(Deserialize, ToSchema)]
struct OllamaFunction {
    name: String,
    #[serde(default)]
    arguments: Value,
}

/// What the fields of both routes come to.
struct Asked {
    generation: Generation,
    reasoning: Reasoning,
    text: Answer,
    unloads: bool,
}

impl OllamaFields {
    fn read(self, context: &mut RequestContext) -> Result<Asked, ApiError> {
        let mut fields = options::flatten(self.rest)?;
        fields.entry("stream".into()).or_insert(true.into());
        let unloads = fields
            .get("keep_alive")
            .is_some_and(|time| time == 0 || ["0", "0s", "0m"].iter().any(|zero| time == zero));
        let reasoning = ReasoningFields::take(&mut fields)?;
        let mut generation = Generation::read(fields, context, |_, _| false)?;
        generation.request.top_logprobs =
            (self.logprobs == Some(true)).then(|| self.top_logprobs.unwrap_or(0));
        Ok(Asked { generation, reasoning, text: options::format(self.format)?, unloads })
    }
}

/// Answer a chat, as Ollama does
#[utoipa::path(post, path = "/api/chat", operation_id = "ollama_chat", tag = "Ollama", request_body = OllamaChatRequest, responses(
    (status = 200, description = "The reply; with `stream`, an object a line", content(
        (Object = "application/json"),
        (String = "application/x-ndjson"),
    )),
    (status = "default", description = "An error", body = Object),
))]
pub(crate) async fn chat(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<OllamaChatRequest>,
) -> Result<Response, ApiError> {
    let Asked { mut generation, reasoning, text, unloads } = request.shared.read(&mut context)?;
    let given = request.messages.unwrap_or_default();
    if given.is_empty() {
        return response::load(&app, Route::Chat, &generation.request.model, unloads).await;
    }
    let tools = Toolbox::of_chat(request.tools, &mut context.warnings)?;
    ChatFields { tools, text, ..ChatFields::new(messages(given, &mut context)?, reasoning) }
        .put_in(&mut generation)?;
    response::answer(&app, Route::Chat, generation.request, context).await
}

/// Answer a prompt, as Ollama does
#[utoipa::path(post, path = "/api/generate", operation_id = "ollama_generate", tag = "Ollama", request_body = OllamaGenerateRequest, responses(
    (status = 200, description = "The reply; with `stream`, an object a line", content(
        (Object = "application/json"),
        (String = "application/x-ndjson"),
    )),
    (status = "default", description = "An error", body = Object),
))]
pub(crate) async fn generate(
    State(app): State<App>,
    mut context: RequestContext,
    JsonBody(request): JsonBody<OllamaGenerateRequest>,
) -> Result<Response, ApiError> {
    let Asked { mut generation, reasoning, text, unloads } = request.shared.read(&mut context)?;
    let [prompt, suffix, system] =
        [request.prompt, request.suffix, request.system].map(Option::unwrap_or_default);
    let images = request.images.unwrap_or_default();
    if prompt.is_empty() && suffix.is_empty() && images.is_empty() {
        return response::load(&app, Route::Generate, &generation.request.model, unloads).await;
    }
    if suffix.is_empty() && request.raw != Some(true) {
        let mut messages = Vec::from_iter((!system.is_empty()).then(|| Message::text(Role::System, system)));
        messages.push(message(Role::User, &prompt, images, "", &mut context)?);
        ChatFields { text, ..ChatFields::new(messages, reasoning) }.put_in(&mut generation)?;
        return response::answer(&app, Route::Generate, generation.request, context).await;
    }

    let beside = "cannot be combined with `raw` or `suffix`";
    if text != Answer::Free || !images.is_empty() {
        return Err(ApiError::invalid(if images.is_empty() { "format" } else { "images" }, beside));
    }
    if !system.is_empty() {
        context.warnings.leave_out("system", beside)?;
    }
    generation.request.inputs = vec![if suffix.is_empty() {
        PromptInput::Raw { param: "prompt".into(), text: prompt }
    } else {
        PromptInput::Infill(
            Infill { param: "suffix".into(), prefix: prompt, suffix, files: Vec::new() }.into(),
        )
    }];
    response::answer(&app, Route::Generate, generation.request, context).await
}

/// Ollama's images come before the text.
fn message(
    role: Role,
    text: &str,
    images: Vec<String>,
    path: &str,
    context: &mut RequestContext,
) -> Result<Message, ApiError> {
    let mut message = Message::new(role);
    for (index, image) in images.iter().enumerate() {
        message.attach(context.fetcher.encoded_image(format!("{path}images[{index}]"), image)?);
    }
    message.push_text(text);
    Ok(message)
}

/// Most of Ollama's clients know no ids, so a call that has none gets its tool's name for one.
fn messages(given: Vec<OllamaMessage>, context: &mut RequestContext) -> Result<Vec<Message>, ApiError> {
    at_most("messages", given.len(), limits::MESSAGES, "messages")?;
    let has_ids = given.iter().any(|message| message.tool_call_id.is_some());
    let call = |OllamaCall { id, function }| ToolCall {
        id: id.filter(|_| has_ids).unwrap_or_else(|| function.name.clone()),
        arguments: function.arguments.as_str().map_or_else(|| function.arguments.to_string(), String::from),
        name: function.name,
    };
    let mut messages = Vec::new();
    for (index, own) in given.into_iter().enumerate() {
        let path = format!("messages[{index}].");
        let role = fields::role(&own.role.to_lowercase(), &format!("{path}role"))?;
        messages.push(Message {
            reasoning_content: own.thinking.filter(|thinking| !thinking.is_empty()),
            tool_calls: own.tool_calls.into_iter().flatten().map(call).collect(),
            tool_call_id: own.tool_call_id.or(own.tool_name),
            ..message(role, &own.content.unwrap_or_default(), own.images.unwrap_or_default(), &path, context)?
        });
    }
    Ok(messages)
}
