//! Builds a response from a reply's parts, and the events that tell a client of each change.

use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::{
    output::{Failure, IncompleteDetails, ItemBody, OutputItem, OutputPart, ResponseObject, Status},
    request::Asked,
    tools::{Callee, Callees},
};
use crate::{
    host::{
        api::{
            error::ApiError,
            fields::new_call_id,
            logprobs::{self, TokenLogprobs},
            reply::{Envelope, Update, new_id, now},
            usage::Timings,
        },
        supervisor::Outcome,
    },
    shared::job::{FinishReason, Part},
};

/// Its other fields are those of OpenAI's event of this type.
#[derive(Serialize, ToSchema)]
pub(super) struct StreamEvent {
    #[schema(example = "response.output_text.delta")]
    pub r#type: &'static str,
    sequence_number: usize,
    #[serde(flatten)]
    #[schema(ignore)]
    fields: Value,
}

/// Stores a finished response, and gives whether it could.
pub(super) type Keep = Box<dyn FnOnce(&ResponseObject) -> bool + Send>;

/// Only the last item is ever open.
pub(super) struct Writer {
    pub response: ResponseObject,
    callees: Callees,
    keep: Option<Keep>,
    /// The arguments of the open item, if that calls a custom tool.
    custom_arguments: String,
    /// The place in the output of each call.
    calls: Vec<usize>,
    events: Vec<StreamEvent>,
    sequence_number: usize,
}

impl Writer {
    pub(super) fn new(envelope: Envelope, Asked { echo, callees, .. }: Asked, keep: Option<Keep>) -> Self {
        let response = ResponseObject {
            id: envelope.id,
            object: "response",
            created_at: envelope.created,
            completed_at: None,
            status: Status::InProgress,
            incomplete_details: None,
            error: None,
            model: envelope.model,
            output: Vec::new(),
            usage: None,
            device: String::new(),
            warnings: envelope.warnings,
            timings: None,
            echo,
        };
        let mut writer = Self {
            response,
            callees,
            keep,
            custom_arguments: String::new(),
            calls: Vec::new(),
            events: Vec::new(),
            sequence_number: 0,
        };
        writer.emit_response("response.created");
        writer.emit_response("response.in_progress");
        writer
    }

    pub(super) fn take_events(&mut self) -> Vec<StreamEvent> {
        std::mem::take(&mut self.events)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.response.status != Status::InProgress
    }

    pub(super) fn write(&mut self, envelope: Envelope, update: Update) {
        self.response.device = envelope.device;
        self.response.warnings.extend(envelope.warnings);
        match update {
            Update::Part(Part::Reasoning(delta), _) => self.reason(delta),
            Update::Part(Part::Content(delta), tokens) => self.say(delta, logprobs::to_wire(tokens)),
            Update::Part(Part::Call(name), _) => self.call(name),
            Update::Part(Part::Arguments(call, delta), _) => self.argue(self.calls[call], delta),
            Update::Finished(outcome, ..) => self.finish(&outcome),
        }
    }

    pub(super) fn fail(&mut self, error: &ApiError) {
        self.close(Status::Incomplete);
        self.response.status = Status::Failed;
        self.response.error = Some(Failure { code: "server_error", message: error.message().into() });
        self.emit_response("response.failed");
    }

    fn reason(&mut self, delta: String) {
        if !matches!(self.last_part(), Some(OutputPart::ReasoningText { .. })) {
            self.open("rs_", ItemBody::Reasoning { summary: Vec::new(), content: Vec::new() });
            self.add_part(OutputPart::ReasoningText { text: String::new() });
        }
        if let Some(OutputPart::ReasoningText { text }) = self.last_part() {
            *text += &delta;
        }
        self.emit_of_part("response.reasoning_text.delta", json!({"delta": delta}));
    }

    fn say(&mut self, delta: String, tokens: Vec<TokenLogprobs>) {
        if !matches!(self.last_part(), Some(OutputPart::OutputText { .. })) {
            self.open_message();
        }
        self.emit_of_part("response.output_text.delta", json!({"delta": delta, "logprobs": tokens}));
        if let Some(OutputPart::OutputText { text, logprobs, .. }) = self.last_part() {
            *text += &delta;
            logprobs.extend(tokens);
        }
    }

    fn open_message(&mut self) {
        self.open("msg_", ItemBody::Message { role: "assistant", content: Vec::new() });
        self.add_part(OutputPart::OutputText {
            text: String::new(),
            annotations: Vec::new(),
            logprobs: Vec::new(),
        });
    }

    fn call(&mut self, name: String) {
        let callee = self.callees.get(&name).cloned();
        let Callee { name, namespace, is_custom } =
            callee.unwrap_or(Callee { name, namespace: None, is_custom: false });
        self.calls.push(self.response.output.len());
        let call_id = new_call_id();
        if is_custom {
            self.open("ctc_", ItemBody::CustomToolCall { call_id, name, namespace, input: String::new() });
        } else {
            self.open("fc_", ItemBody::FunctionCall { call_id, name, namespace, arguments: String::new() });
        }
    }

    fn argue(&mut self, index: usize, delta: String) {
        let ItemBody::FunctionCall { arguments, .. } = &mut self.response.output[index].body else {
            return self.custom_arguments += &delta;
        };
        *arguments += &delta;
        self.emit_of_item("response.function_call_arguments.delta", index, json!({"delta": delta}));
    }

    fn finish(&mut self, outcome: &Outcome) {
        let is_cut = outcome.completion.reason == FinishReason::Length;
        if self.response.output.is_empty() {
            self.open_message();
        }
        self.response.status = if is_cut { Status::Incomplete } else { Status::Completed };
        self.close(self.response.status);
        self.response.completed_at = (!is_cut).then(now);
        self.response.incomplete_details =
            is_cut.then_some(IncompleteDetails { reason: "max_output_tokens" });
        self.response.usage = Some(outcome.completion.into());
        self.response.timings = Some(Timings::new(outcome));
        if self.keep.take().is_some_and(|keep| !keep(&self.response)) {
            self.response.echo["store"] = false.into();
            self.response
                .warnings
                .push("the conversation is larger than `--response-memory`, and was not stored".into());
        }
        self.emit_response(if is_cut { "response.incomplete" } else { "response.completed" });
    }

    fn open(&mut self, prefix: &str, body: ItemBody) {
        self.close(Status::Completed);
        let item = OutputItem { id: new_id(prefix), status: Status::InProgress, body };
        self.emit(
            "response.output_item.added",
            json!({"output_index": self.response.output.len(), "item": item}),
        );
        self.response.output.push(item);
    }

    fn add_part(&mut self, part: OutputPart) {
        self.emit_of_part("response.content_part.added", json!({"part": part}));
        self.last_content().expect("the open item has content").push(part);
    }

    fn close(&mut self, status: Status) {
        let Some(item) = self.response.output.last_mut() else { return };
        item.status = status;
        if let ItemBody::CustomToolCall { input, .. } = &mut item.body {
            let arguments: Value = std::mem::take(&mut self.custom_arguments).parse().unwrap_or_default();
            *input = arguments["input"].as_str().unwrap_or_default().into();
        }
        let item = item.clone();
        let index = self.response.output.len() - 1;
        if let ItemBody::FunctionCall { name, arguments, .. } = &item.body {
            self.emit_of_item(
                "response.function_call_arguments.done",
                index,
                json!({"name": name, "arguments": arguments}),
            );
        }
        if let ItemBody::CustomToolCall { input, .. } = &item.body {
            self.emit_of_item("response.custom_tool_call_input.delta", index, json!({"delta": input}));
            self.emit_of_item("response.custom_tool_call_input.done", index, json!({"input": input}));
        }
        if let Some(part) = self.last_part().cloned() {
            match &part {
                OutputPart::ReasoningText { text } => {
                    self.emit_of_part("response.reasoning_text.done", json!({"text": text}))
                }
                OutputPart::OutputText { text, logprobs, .. } => {
                    self.emit_of_part(
                        "response.output_text.done",
                        json!({"text": text, "logprobs": logprobs}),
                    );
                }
            }
            self.emit_of_part("response.content_part.done", json!({"part": part}));
        }
        self.emit("response.output_item.done", json!({"output_index": index, "item": item}));
    }

    fn last_content(&mut self) -> Option<&mut Vec<OutputPart>> {
        match &mut self.response.output.last_mut()?.body {
            ItemBody::Reasoning { content, .. } | ItemBody::Message { content, .. } => Some(content),
            ItemBody::FunctionCall { .. } | ItemBody::CustomToolCall { .. } => None,
        }
    }

    fn last_part(&mut self) -> Option<&mut OutputPart> {
        self.last_content()?.last_mut()
    }

    fn emit_response(&mut self, kind: &'static str) {
        self.emit(kind, json!({"response": self.response}));
    }

    fn emit_of_part(&mut self, kind: &'static str, mut fields: Value) {
        fields["content_index"] = 0.into();
        self.emit_of_item(kind, self.response.output.len() - 1, fields);
    }

    fn emit_of_item(&mut self, kind: &'static str, index: usize, mut fields: Value) {
        fields["item_id"] = self.response.output[index].id.clone().into();
        fields["output_index"] = index.into();
        self.emit(kind, fields);
    }

    fn emit(&mut self, r#type: &'static str, fields: Value) {
        self.events.push(StreamEvent { r#type, sequence_number: self.sequence_number, fields });
        self.sequence_number += 1;
    }
}
