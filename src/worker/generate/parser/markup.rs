//! Reads a reply as it grows, and gives each of its parts once: reasoning, content and calls.

use crate::{
    shared::job::{Part, ReplyFormat},
    worker::llama::{LlamaError, Parsed, Parser},
};

pub(super) struct MarkupReader {
    parser: Parser,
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
        let parser = Parser::new(format.syntax.as_ref()?);
        Some(parser.map(|parser| Self {
            parser,
            markers,
            text: String::new(),
            tokens: Vec::new(),
            given: Parsed::default(),
            has_diverged: false,
            plain_from: None,
        }))
    }

    /// Takes one token's text.
    pub(super) fn push(&mut self, text: &str) {
        self.tokens.push(self.text.len());
        self.text += text;
    }

    /// The tokens up to the end of the reasoning that has been read.
    pub(super) fn reasoning_tokens(&self) -> usize {
        let end = self.after(0, &self.given.reasoning);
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
        let mut parts = Vec::new();
        if self.plain_from.is_none() {
            let whole = self.parser.parse(&self.text, false);
            let is_astray = whole.is_err();
            if let Ok(parsed) = whole.or_else(|_| self.parser.parse(&self.text, true)) {
                parts = self.advance(parsed);
            }
            let rest = self.end_of_given();
            let is_text = || !self.markers.iter().any(|marker| self.text[rest..].contains(marker));
            if !self.has_calls() && (is_astray || has_ended && !self.given.content.is_empty() && is_text()) {
                self.plain_from = Some(rest);
            }
        }
        if let Some(from) = self.plain_from.as_mut().filter(|from| **from < self.text.len()) {
            let text = self.text[std::mem::replace(from, self.text.len())..].to_owned();
            let text = self.markers.iter().fold(text, |text, marker| text.replace(marker, ""));
            parts.extend((!text.is_empty()).then_some(Part::Content(text)));
        }
        parts
    }

    /// What was given cannot be taken back, so a part that no longer extends it waits until it does.
    fn advance(&mut self, parsed: Parsed) -> Vec<Part> {
        fn grow(given: &mut String, whole: &str) -> Option<String> {
            let new = whole.strip_prefix(given.as_str()).filter(|new| !new.is_empty())?;
            given.push_str(new);
            Some(new.into())
        }
        let mut parts =
            Vec::from_iter(grow(&mut self.given.reasoning, &parsed.reasoning).map(Part::Reasoning));
        parts.extend(grow(&mut self.given.content, &parsed.content).map(Part::Content));
        let calls = Vec::from_iter(parsed.calls.into_iter().take_while(|(name, _)| !name.is_empty()));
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
        self.after(self.after(0, &self.given.reasoning), &self.given.content)
    }

    fn after(&self, from: usize, part: &str) -> usize {
        self.text[from..].find(part).map_or(self.text.len(), |at| from + at + part.len())
    }
}
