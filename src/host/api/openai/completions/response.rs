//! A completion on the wire. Whole or in chunks, it has one shape.

use serde::Serialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{
    host::{
        api::{
            reply::{Envelope, Update},
            usage::{Timings, Usage},
        },
        service::Choice,
        supervisor::Outcome,
    },
    shared::job::{Logprobs, Part},
};

#[derive(Serialize, ToSchema)]
pub(super) struct TextCompletion {
    #[serde(flatten)]
    #[schema(inline)]
    envelope: Envelope,
    #[schema(example = "text_completion")]
    object: &'static str,
    /// Empty only in the usage chunk.
    choices: Vec<TextChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Usage>,
    /// Of the first choice; in a stream, with each finish reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Timings>,
}

#[derive(Serialize, ToSchema)]
struct TextChoice {
    index: usize,
    text: String,
    logprobs: Option<TextLogprobs>,
    /// `stop` or `length`.
    finish_reason: Option<&'static str>,
    /// The stop string that matched, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reason: Option<String>,
}

#[derive(Default, Serialize, ToSchema)]
struct TextLogprobs {
    tokens: Vec<String>,
    /// Null for a prompt's first token.
    token_logprobs: Vec<Option<f32>>,
    /// The likeliest tokens, and the one that was chosen.
    #[schema(value_type = Vec<Option<Object>>)]
    top_logprobs: Vec<Option<Map<String, Value>>>,
    /// In characters, from the start of the choice's text.
    text_offset: Vec<usize>,
}

/// Writes one choice, at once or piece by piece.
pub(super) struct Writer {
    index: usize,
    /// The prompt, until it has been written.
    echo: String,
    has_logprobs: bool,
    offset: usize,
}

impl Writer {
    pub(super) fn new(index: usize, echo: Option<&str>, has_logprobs: bool) -> Self {
        Self { index, echo: echo.unwrap_or_default().into(), has_logprobs, offset: 0 }
    }

    fn write(&mut self, parts: Vec<Part>, tokens: Vec<Logprobs>, end: Option<&Outcome>) -> TextChoice {
        let mut text = std::mem::take(&mut self.echo);
        // A token that was put before the prompt is no part of its text.
        let is_added =
            |token: &Logprobs| token.logprob.is_none() && !text.as_bytes().starts_with(&token.bytes);
        let mut logprobs = TextLogprobs::default();
        for token in tokens.into_iter().filter(|token| !is_added(token)) {
            self.push(&mut logprobs, token);
        }
        text.extend(
            parts
                .into_iter()
                .filter_map(|part| if let Part::Content(text) = part { Some(text) } else { None }),
        );
        let finish_reason = end.map(|outcome| outcome.completion.reason.as_str());
        let logprobs = self.has_logprobs.then_some(logprobs);
        TextChoice { index: self.index, text, logprobs, finish_reason, stop_reason: None }
    }

    fn push(&mut self, logprobs: &mut TextLogprobs, Logprobs { bytes, logprob, top }: Logprobs) {
        let table = logprob.map(|logprob| {
            let mut table = Map::new();
            for (bytes, logprob) in top.iter().chain([&(bytes.clone(), logprob)]) {
                table.entry(spell(bytes)).or_insert((*logprob).into());
            }
            table
        });
        logprobs.tokens.push(spell(&bytes));
        logprobs.token_logprobs.push(logprob);
        logprobs.top_logprobs.push(table);
        logprobs.text_offset.push(self.offset);
        self.offset += bytes.iter().filter(|&byte| byte & 0xc0 != 0x80).count();
    }
}

/// A token that is part of a character is written as OpenAI does: `bytes:\xe2\x80`.
fn spell(bytes: &[u8]) -> String {
    let escaped = || bytes.iter().fold("bytes:".into(), |text, byte| format!("{text}\\x{byte:02x}"));
    str::from_utf8(bytes).map_or_else(|_| escaped(), String::from)
}

impl TextCompletion {
    /// Each prompt has `n` of the choices.
    pub(super) fn whole(envelope: Envelope, writers: Vec<Writer>, choices: Vec<Choice>, n: usize) -> Self {
        let usage = Some(Usage::of(&choices, n));
        let timings = Some(Timings::new(&choices[0].outcome));
        let write = |(mut writer, choice): (Writer, Choice)| TextChoice {
            stop_reason: choice.stop,
            ..writer.write(choice.parts, choice.logprobs, Some(&choice.outcome))
        };
        Self { usage, timings, ..Self::new(envelope, writers.into_iter().zip(choices).map(write).collect()) }
    }

    pub(super) fn chunk(envelope: Envelope, writer: &mut Writer, update: Update) -> Self {
        match update {
            Update::Part(part, tokens) => Self::new(envelope, vec![writer.write(vec![part], tokens, None)]),
            Update::Finished(outcome, tokens, stop_reason) => {
                let choice = TextChoice { stop_reason, ..writer.write(Vec::new(), tokens, Some(&outcome)) };
                Self { timings: Some(Timings::new(&outcome)), ..Self::new(envelope, vec![choice]) }
            }
        }
    }

    pub(super) fn usage(envelope: Envelope, usage: Usage) -> Self {
        Self { usage: Some(usage), ..Self::new(envelope, Vec::new()) }
    }

    fn new(envelope: Envelope, choices: Vec<TextChoice>) -> Self {
        Self { envelope, object: "text_completion", choices, usage: None, timings: None }
    }
}
