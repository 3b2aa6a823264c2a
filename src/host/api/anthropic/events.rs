//! Builds a message from a reply's parts, and the events that tell a client of each change.

use std::mem::take;

use serde_json::{Value, json};

use crate::{
    host::{
        api::{
            fields::new_call_id,
            reply::{Reply, Update, with_warnings},
            usage::Timings,
        },
        supervisor::Outcome,
    },
    shared::job::{FinishReason, Part},
};

/// Only the last block is ever open.
#[derive(Default)]
pub(super) struct Writer {
    /// It is null until the first update.
    pub message: Value,
    blocks: Vec<Value>,
    /// The text, the reasoning or the arguments of the open block.
    text: String,
    events: Vec<Value>,
}

impl Writer {
    /// Gives the events that the update comes to.
    pub(super) fn write(&mut self, reply: &mut Reply, update: Update) -> Vec<Value> {
        if self.message.is_null() {
            let envelope = reply.envelope();
            let message = json!({
                "id": envelope.id, "type": "message", "role": "assistant", "model": envelope.model, "content": [],
                "stop_reason": null, "stop_sequence": null, "device": envelope.device,
                "usage": {"input_tokens": reply.prompt_tokens, "output_tokens": 0},
            });
            self.message = with_warnings(message, envelope.warnings);
            self.events.push(json!({"type": "message_start", "message": self.message}));
        }
        match update {
            Update::Part(Part::Content(text), _) => {
                self.go_on_with(json!({"type": "text", "text": ""}));
                self.add("text_delta", "text", text);
            }
            Update::Part(Part::Reasoning(text), _) => {
                self.go_on_with(json!({"type": "thinking", "thinking": "", "signature": ""}));
                self.add("thinking_delta", "thinking", text);
            }
            Update::Part(Part::Call(name), _) => {
                self.open(json!({"type": "tool_use", "id": new_call_id(), "name": name, "input": {}}));
            }
            Update::Part(Part::Arguments(_, text), _) => self.add("input_json_delta", "partial_json", text),
            Update::Finished(outcome, _, stop) => self.finish(&outcome, stop),
        }
        take(&mut self.events)
    }

    /// Opens this block, unless one of its type is open.
    fn go_on_with(&mut self, block: Value) {
        if self.blocks.last().is_none_or(|open| open["type"] != block["type"]) {
            self.open(block);
        }
    }

    fn open(&mut self, block: Value) {
        self.close();
        self.events
            .push(json!({"type": "content_block_start", "index": self.blocks.len(), "content_block": block}));
        self.blocks.push(block);
    }

    fn add(&mut self, kind: &str, field: &str, text: String) {
        self.text += &text;
        self.emit_delta(json!({"type": kind, field: text}));
    }

    fn emit_delta(&mut self, delta: Value) {
        self.events
            .push(json!({"type": "content_block_delta", "index": self.blocks.len() - 1, "delta": delta}));
    }

    fn close(&mut self) {
        let Some(block) = self.blocks.last_mut() else { return };
        let text = take(&mut self.text);
        match block["type"].as_str() {
            Some("text") => block["text"] = text.into(),
            Some("thinking") => {
                block["thinking"] = text.into();
                // Some clients drop reasoning whose signature is empty. It is never checked.
                block["signature"] = "unsigned".into();
                self.emit_delta(json!({"type": "signature_delta", "signature": "unsigned"}));
            }
            // A call that was cut off has no input.
            _ => block["input"] = text.parse().ok().filter(Value::is_object).unwrap_or(json!({})),
        }
        self.events.push(json!({"type": "content_block_stop", "index": self.blocks.len() - 1}));
    }

    fn finish(&mut self, outcome: &Outcome, stop: Option<String>) {
        self.close();
        let completion = &outcome.completion;
        let reason = match completion.reason {
            FinishReason::EndOfText => "end_turn",
            FinishReason::ToolCalls => "tool_use",
            FinishReason::StopString(_) => "stop_sequence",
            FinishReason::Length => "max_tokens",
        };
        // Anthropic's three counts of input add up to the prompt.
        let usage = json!({
            "input_tokens": completion.prefilled_tokens(),
            "cache_read_input_tokens": completion.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": completion.generated_tokens,
        });
        let timings = Timings::new(outcome);
        let delta = json!({"stop_reason": reason, "stop_sequence": stop});
        self.events
            .push(json!({"type": "message_delta", "delta": delta, "usage": usage, "timings": timings}));
        self.events.push(json!({"type": "message_stop"}));
        self.message["content"] = take(&mut self.blocks).into();
        self.message["stop_reason"] = reason.into();
        self.message["stop_sequence"] = stop.into();
        self.message["usage"] = usage;
        self.message["timings"] = json!(timings);
    }
}
