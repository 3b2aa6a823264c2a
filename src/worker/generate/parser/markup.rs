//! Reads a reply as it grows, and gives each of its parts once: reasoning, content and calls.

use super::generic_calls;
use crate::{
    shared::job::{BEGUN, Part, ReplyFormat},
    worker::llama::{LlamaError, Parsed, Parser},
};

/// Put at a place in the text, it shows which part that place is in.
const MARK: char = '\u{3}';

pub(super) struct MarkupReader {
    /// `None` if generic calls are the only markup.
    parser: Option<Parser>,
    /// Empty unless the calls are generic.
    call_openers: Vec<String>,
    /// What the parser finds in the end of the prompt, before the reply has begun.
    prompted: Parsed,
    markers: Vec<String>,
    text: String,
    /// Where in it each token begins.
    tokens: Vec<usize>,
    given: Parsed,
    /// Whether the calls that were given differ from those of the latest parse.
    has_diverged: bool,
    /// Where in the text the model left its template's markup. The rest is content as it stands.
    plain_from: Option<usize>,
}

impl MarkupReader {
    /// `None` for a reply that has no markup.
    pub(super) fn new(format: &ReplyFormat) -> Option<Result<Self, LlamaError>> {
        let markers = format.markers.iter().map(|(_, text)| text.clone()).collect();
        let parser = format.has_markup().then(|| format.syntax.as_deref().map(Parser::new).transpose())?;
        Some(parser.map(|parser| Self {
            plain_from: parser.is_none().then_some(0),
            prompted: parser.as_ref().map(prompted).unwrap_or_default(),
            parser,
            call_openers: format.call_openers.clone(),
            markers,
            text: String::new(),
            tokens: Vec::new(),
            given: Parsed::default(),
            has_diverged: false,
        }))
    }

    /// Takes one token's text.
    pub(super) fn push(&mut self, text: &str) {
        self.tokens.push(self.text.len());
        self.text += text;
    }

    /// The tokens up to the end of the reasoning that has been read.
    pub(super) fn reasoning_tokens(&self) -> usize {
        let end = self.after(0, self.given.reasoning.trim_start());
        self.tokens.partition_point(|&start| start < end)
    }

    pub(super) fn has_calls(&self) -> bool {
        !self.given.calls.is_empty()
    }

    /// Whether the latest parse has calls or arguments that could not be given, or lacks some that were.
    pub(super) fn has_diverged(&self) -> bool {
        self.has_diverged
    }

    /// What is new since the last call. It parses the whole text again. What may be the beginning of
    /// markup is held back, and dropped unless the model `has_ended` the reply itself.
    pub(super) fn read(&mut self, has_ended: bool) -> Vec<Part> {
        let (end, mut calls) = self.generic_calls(has_ended);
        let mut parts = Vec::new();
        if self.plain_from.is_none() {
            let whole = self.parse(end, false);
            let is_astray = whole.is_none();
            if let Some(parsed) = whole.or_else(|| self.parse(end, true)) {
                parts.extend(grow(&mut self.given.reasoning, &parsed.reasoning).map(Part::Reasoning));
                parts.extend(grow(&mut self.given.content, &parsed.content).map(Part::Content));
                calls = calls.or(Some(parsed.calls));
            }
            let rest = self.end_of_given().min(end);
            let is_text = || !self.markers.iter().any(|marker| self.text[rest..end].contains(marker));
            let has_calls = self.has_calls() || calls.iter().flatten().any(|(name, _)| !name.is_empty());
            if !has_calls && (is_astray || has_ended && !self.given.content.is_empty() && is_text()) {
                self.plain_from = Some(rest);
            }
        }
        if let Some(from) = self.plain_from.as_mut().filter(|from| **from < end) {
            let text = self.text[std::mem::replace(from, end)..end].to_owned();
            let text = self.markers.iter().fold(text, |text, marker| text.replace(marker, ""));
            parts.extend((!text.is_empty()).then_some(Part::Content(text)));
        }
        parts.extend(calls.into_iter().flat_map(|calls| self.advance(calls)));
        parts
    }

    /// What llama.cpp's parser makes of the text up to `end`.
    fn parse(&self, end: usize, lenient: bool) -> Option<Parsed> {
        let mut parsed = self.parser.as_ref()?.parse(&self.text[..end], lenient).ok()?;
        let parts = [
            (&mut parsed.reasoning, &self.prompted.reasoning),
            (&mut parsed.content, &self.prompted.content),
        ];
        for (part, prompted) in parts {
            if part.starts_with(prompted) {
                part.drain(..prompted.len());
            }
        }
        Some(parsed)
    }

    /// Where the text that is llama.cpp's to parse ends, and the calls after it if they are generic.
    fn generic_calls(&self, has_ended: bool) -> (usize, Option<Vec<(String, String)>>) {
        if self.call_openers.is_empty() {
            return (self.text.len(), None);
        }
        // A call that the model only thinks of is none.
        let is_in_reasoning = |at: usize| {
            let marked = format!("{}{MARK}", &self.text[..at]);
            let parsed = self.parser.as_ref().and_then(|parser| parser.parse(&marked, true).ok());
            parsed.is_some_and(|parsed| parsed.reasoning.ends_with(MARK))
        };
        let (end, calls) = generic_calls::split(&self.text, &self.call_openers, has_ended, is_in_reasoning);
        (end, Some(calls))
    }

    fn advance(&mut self, calls: Vec<(String, String)>) -> Vec<Part> {
        let mut parts = Vec::new();
        let calls = Vec::from_iter(calls.into_iter().take_while(|(name, _)| !name.is_empty()));
        for (index, (name, arguments)) in calls.iter().enumerate() {
            if index == self.given.calls.len() {
                parts.push(Part::Call(name.clone()));
                self.given.calls.push((name.clone(), String::new()));
            }
            parts.extend(
                grow(&mut self.given.calls[index].1, arguments).map(|new| Part::Arguments(index, new)),
            );
        }
        self.has_diverged = self.given.calls != calls;
        parts
    }

    fn end_of_given(&self) -> usize {
        self.after(self.after(0, self.given.reasoning.trim_start()), &self.given.content)
    }

    fn after(&self, from: usize, part: &str) -> usize {
        self.text[from..].find(part).map_or(self.text.len(), |at| from + at + part.len())
    }
}

/// A tag that opens reasoning within the content is kept, so that the client sees it.
fn prompted(parser: &Parser) -> Parsed {
    let mut parsed = parser.parse("", true).unwrap_or_default();
    if !parsed.content.trim().is_empty() && !parsed.content.ends_with(BEGUN) {
        parsed.content.clear();
    }
    parsed
}

/// What was given cannot be taken back, so a part that no longer extends it waits until it does.
fn grow(given: &mut String, whole: &str) -> Option<String> {
    let new = whole.strip_prefix(given.as_str()).filter(|new| !new.is_empty())?;
    given.push_str(new);
    Some(new.into())
}
