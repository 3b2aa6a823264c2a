//! A reply as Ollama gives it: one object, or in a stream an object a line.

use std::{
    convert::Infallible,
    mem::take,
    time::{Instant, SystemTime},
};

use axum::{
    Json,
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};

use crate::{
    host::{
        api::{
            app::App,
            error::ApiError,
            fields::{RequestContext, new_call_id},
            logprobs,
            reply::{Envelope, Reply, Update, with_warnings},
        },
        aside,
        registry::ModelChoice,
        service::GenerateRequest,
        supervisor::Outcome,
    },
    shared::job::{FinishReason, Logprobs, Part},
};

#[derive(Clone, Copy)]
pub(super) enum Route {
    Chat,
    Generate,
}

pub(super) fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_micros(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

/// What has come since the last object was written.
#[derive(Default)]
struct Pending {
    content: String,
    thinking: String,
    /// Each tool's name, and its arguments. A call is given only when it is whole, at the end.
    calls: Vec<(String, String)>,
    logprobs: Vec<Logprobs>,
}

impl Pending {
    /// Gives the outcome, if the reply has ended.
    fn add(&mut self, update: Update) -> Option<Outcome> {
        let (part, tokens, outcome) = match update {
            Update::Part(part, tokens) => (Some(part), tokens, None),
            Update::Finished(outcome, tokens, _) => (None, tokens, Some(outcome)),
        };
        self.logprobs.extend(tokens);
        match part {
            Some(Part::Content(text)) => self.content += &text,
            Some(Part::Reasoning(text)) => self.thinking += &text,
            Some(Part::Call(name)) => self.calls.push((name, String::new())),
            Some(Part::Arguments(index, text)) => self.calls[index].1 += &text,
            None => {}
        }
        outcome
    }

    fn write(&mut self, route: Route, envelope: Envelope, with_calls: bool) -> Value {
        let mut object =
            json!({"model": envelope.model, "created_at": timestamp(SystemTime::now()), "done": false});
        let holder = match route {
            Route::Chat => {
                object["message"] = json!({"role": "assistant", "content": take(&mut self.content)});
                &mut object["message"]
            }
            Route::Generate => {
                object["response"] = take(&mut self.content).into();
                &mut object
            }
        };
        if !self.thinking.is_empty() {
            holder["thinking"] = take(&mut self.thinking).into();
        }
        if with_calls && !self.calls.is_empty() {
            // A call that was cut off is left out.
            let write = |(index, (name, arguments)): (usize, (String, String))| {
                let function =
                    json!({"index": index, "name": name, "arguments": arguments.parse::<Value>().ok()?});
                Some(json!({"id": new_call_id(), "function": function}))
            };
            holder["tool_calls"] = take(&mut self.calls).into_iter().enumerate().filter_map(write).collect();
        }
        if !self.logprobs.is_empty() {
            object["logprobs"] = json!(logprobs::to_wire(take(&mut self.logprobs)));
        }
        with_warnings(object, envelope.warnings)
    }

    fn finish(&mut self, route: Route, envelope: Envelope, outcome: &Outcome, began: Instant) -> Value {
        let completion = &outcome.completion;
        let device = envelope.device.clone();
        let mut object = self.write(route, envelope, true);
        object["done"] = true.into();
        object["done_reason"] =
            if completion.reason == FinishReason::Length { "length" } else { "stop" }.into();
        object["device"] = device.into();
        object["prompt_eval_count"] = completion.prompt_tokens.into();
        object["eval_count"] = completion.generated_tokens.into();
        for (name, time) in [
            ("total_duration", began.elapsed()),
            ("load_duration", outcome.queue_time),
            ("prompt_eval_duration", completion.prefill),
            ("eval_duration", completion.decode),
        ] {
            // Clients divide by these.
            object[name] = (time.as_nanos() as u64).max(1).into();
        }
        object
    }
}

pub(super) async fn answer(
    app: &App,
    route: Route,
    request: GenerateRequest,
    context: RequestContext,
) -> Result<Response, ApiError> {
    let began = Instant::now();
    let is_streamed = request.stream;
    let mut reply = Reply::start(app, request, context, "")
        .await
        .map_err(|error| error.renamed("response_format", "format"))?;
    let mut pending = Pending::default();
    if !is_streamed {
        loop {
            let (_, update) = reply.next().await?.expect("a reply ends with its outcome");
            if let Some(outcome) = pending.add(update) {
                return Ok(Json(pending.finish(route, reply.envelope(), &outcome, began)).into_response());
            }
        }
    }
    let has_logprobs = reply.has_logprobs;
    let objects = async_stream::stream! {
        loop {
            match reply.next().await {
                Ok(Some((_, update))) => match pending.add(update) {
                    Some(outcome) => {
                        // Clients look for calls before the last object.
                        if !pending.calls.is_empty() {
                            yield pending.write(route, reply.envelope(), true);
                        }
                        yield pending.finish(route, reply.envelope(), &outcome, began);
                    }
                    None if pending.content.is_empty() && pending.thinking.is_empty() => {}
                    None => yield pending.write(route, reply.envelope(), false),
                },
                Ok(None) => break,
                Err(error) => break yield error.to_ollama(),
            }
        }
    };
    Ok(lines(objects, has_logprobs))
}

/// Streams an object a line.
pub(super) fn lines(objects: impl Stream<Item = Value> + Send + 'static, may_be_large: bool) -> Response {
    let lines = objects.map(|object| Ok::<_, Infallible>(format!("{object}\n")));
    let lines = Body::from_stream(aside::stream_if(may_be_large, lines));
    ([(header::CONTENT_TYPE.as_str(), "application/x-ndjson"), ("x-accel-buffering", "no")], lines)
        .into_response()
}

/// Answers a request that has no prompt.
pub(super) async fn load(
    app: &App,
    route: Route,
    model: &ModelChoice,
    unloads: bool,
) -> Result<Response, ApiError> {
    let name = app.service.registry.catalog.name(model.id.as_deref())?;
    match unloads {
        true if !model.caller.is_admin => return Err(ApiError::needs_admin("unloading a model")),
        true => app.service.unload(&name).await?,
        false => app.service.load(model).await?,
    }
    let mut object = Pending::default().write(route, Envelope { model: name, ..Envelope::default() }, false);
    object["done"] = true.into();
    object["done_reason"] = if unloads { "unload" } else { "load" }.into();
    Ok(Json(object).into_response())
}
