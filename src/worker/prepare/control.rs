//! Keeps control tokens that a client typed apart from those that the template wrote.
//!
//! A template renders to one string. So, before it runs, a marker character is put inside each
//! control token in the messages. What still reads as a control token afterwards is the template's.

use std::collections::{BTreeSet, HashSet};

use aho_corasick::{AhoCorasick, MatchKind};

use crate::shared::job::Token;

/// Unicode's last private-use plane.
const MARKERS: std::ops::RangeInclusive<char> = '\u{100000}'..='\u{10fffd}';

pub(crate) struct ControlToken {
    pub id: Token,
    pub text: String,
    /// Whether the token swallows the white space before it.
    pub strips_left: bool,
    pub strips_right: bool,
}

pub(crate) struct ControlTokens {
    tokens: Vec<ControlToken>,
    every_match: AhoCorasick,
    longest_match: AhoCorasick,
}

/// The marker that one set of messages was masked with. They did not contain it before.
#[derive(Clone, Copy)]
pub(crate) struct Mask(pub char);

impl Mask {
    /// One for control tokens, and one for attachments.
    pub(crate) fn not_in(text: &str) -> Option<[Self; 2]> {
        let taken: HashSet<char> = text.chars().filter(|c| MARKERS.contains(c)).collect();
        let mut free = MARKERS.filter(|marker| !taken.contains(marker)).map(Self);
        Some([free.next()?, free.next()?])
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Segment {
    Control(Token),
    Text(String),
}

impl ControlTokens {
    pub(crate) fn new(tokens: impl Iterator<Item = ControlToken>) -> Self {
        let tokens: Vec<_> = tokens.filter(|token| !token.text.is_empty()).collect();
        let matcher = |kind| {
            let patterns = tokens.iter().map(|token| &token.text);
            AhoCorasick::builder()
                .match_kind(kind)
                .build(patterns)
                .expect("a vocabulary is within the limits")
        };
        Self {
            every_match: matcher(MatchKind::Standard),
            longest_match: matcher(MatchKind::LeftmostLongest),
            tokens,
        }
    }

    /// Puts a marker after the first character of every control token in the text.
    pub(crate) fn mask(&self, text: &str, Mask(marker): Mask) -> String {
        let starts: BTreeSet<_> =
            self.every_match.find_overlapping_iter(text).map(|found| found.start()).collect();
        text.char_indices()
            .flat_map(|(at, c)| [Some(c), starts.contains(&at).then_some(marker)])
            .flatten()
            .collect()
    }

    /// The control tokens in a piece of markup, with their text.
    pub(crate) fn within(&self, markup: &str) -> impl Iterator<Item = (Token, String)> {
        let tokens = self.longest_match.find_iter(markup).map(|found| &self.tokens[found.pattern()]);
        tokens.map(|token| (token.id, token.text.clone()))
    }

    /// Cuts a rendered prompt at the template's control tokens, and takes the markers out.
    pub(crate) fn split(&self, prompt: &str, Mask(marker): Mask) -> Vec<Segment> {
        let mut segments = Vec::new();
        let mut push = |text: &str, control: Option<Token>| {
            segments.extend((!text.is_empty()).then(|| Segment::Text(text.replace(marker, ""))));
            segments.extend(control.map(Segment::Control));
        };
        let is_space = |c: char| c.is_ascii_whitespace();
        let mut done = 0;
        for found in self.longest_match.find_iter(prompt) {
            let after = &prompt[found.end()..];
            // A marker cannot go inside a token of one character, so it follows it.
            if after.starts_with(marker) || found.start() < done {
                continue;
            }
            let token = &self.tokens[found.pattern()];
            let before = &prompt[done..found.start()];
            push(if token.strips_left { before.trim_end_matches(is_space) } else { before }, Some(token.id));
            done = prompt.len()
                - if token.strips_right { after.trim_start_matches(is_space) } else { after }.len();
        }
        push(&prompt[done..], None);
        segments
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Segment::*, *};

    fn control(texts: &[&str], strips: bool) -> ControlTokens {
        let token = |(id, text): (Token, &&str)| ControlToken {
            id,
            text: text.to_string(),
            strips_left: strips,
            strips_right: strips,
        };
        ControlTokens::new((0..).zip(texts).map(token))
    }

    #[test]
    fn a_token_that_strips_takes_the_white_space_beside_it() {
        let control = control(&["<u>"], true);
        let [mask, _] = Mask::not_in("").unwrap();
        assert_eq!(control.split("a \n<u>\n b", mask), [Text("a".into()), Control(0), Text("b".into())]);
    }

    proptest! {
        #[test]
        fn whatever_a_client_types_stays_one_text(typed in "(<s>|</s>|<<s>>|§|<|s>|\u{100000}|é| ){1,12}") {
            let control = control(&["<s>", "</s>", "<<s>>", "§"], false);
            let [mask, _] = Mask::not_in(&typed).unwrap();
            let masked = control.mask(&typed, mask);
            let segments = control.split(&format!("<s>{masked}</s>"), mask);
            prop_assert_eq!(segments, [Control(0), Text(typed), Control(1)]);
        }
    }
}
