//! Follows a reply of free text and generic calls, and holds each call to its grammar.

use std::collections::VecDeque;

use anyhow::Result;
use llguidance::{Matcher, toktrie::TokTrie};

use super::guide;
use crate::shared::job::{GenericCalls, Token};

pub(super) struct CallsState {
    calls: GenericCalls,
    /// The matcher of a call's body, at its start.
    unused: Matcher,
    phase: Phase,
}

enum Phase {
    /// Before the first call. It has the last bytes, in which an opener may have begun.
    Text(Vec<u8>),
    /// The rest of a later call's opener.
    Opening(VecDeque<Token>),
    Body(Box<Matcher>),
    Closing(VecDeque<Token>),
    /// After a call comes another or the end, with one token of white space before it at most.
    Between {
        has_space: bool,
    },
}

impl CallsState {
    pub(super) fn new(calls: GenericCalls, body: Matcher) -> Self {
        Self { calls, unused: body, phase: Phase::Text(Vec::new()) }
    }

    pub(super) fn has_begun_call(&self) -> bool {
        !matches!(self.phase, Phase::Text(_))
    }

    /// As [`guide::choose`]. `end` is a token that ends the reply.
    pub(super) fn choose(
        &mut self,
        trie: &TokTrie,
        free_choice: Token,
        logits: &mut [f32],
        end: Token,
    ) -> Result<Option<Token>> {
        Ok(match &mut self.phase {
            Phase::Text(_) => Some(free_choice),
            Phase::Opening(rest) | Phase::Closing(rest) => rest.front().copied(),
            Phase::Body(matcher) => guide::choose(matcher, trie, free_choice, logits)?,
            &mut Phase::Between { has_space } => {
                let is_space = !has_space && trie.token(free_choice as u32).trim_ascii().is_empty();
                let goes_on = !self.calls.is_single && (is_space || self.opener_from(free_choice).is_some());
                Some(if goes_on { free_choice } else { end })
            }
        })
    }

    pub(super) fn forced(&self, trie: &TokTrie) -> Vec<Token> {
        match &self.phase {
            Phase::Opening(rest) | Phase::Closing(rest) => rest.clone().into(),
            Phase::Body(matcher) => guide::forced(matcher, trie),
            Phase::Text(_) | Phase::Between { .. } => Vec::new(),
        }
    }

    pub(super) fn accept(&mut self, trie: &TokTrie, token: Token, piece: &[u8]) -> Result<()> {
        match &mut self.phase {
            Phase::Text(recent) => {
                let text = [recent, piece].concat();
                let known = recent.len();
                self.phase = self.after_text(trie, &text, known);
            }
            Phase::Opening(rest) | Phase::Closing(rest) => _ = rest.pop_front(),
            Phase::Body(matcher) => matcher.consume_token(token as u32)?,
            Phase::Between { .. } => {
                self.phase =
                    self.opener_from(token).map_or(Phase::Between { has_space: true }, Phase::Opening);
            }
        }
        match &self.phase {
            Phase::Opening(rest) if rest.is_empty() => {
                self.phase = Phase::Body(self.unused.deep_clone().into())
            }
            Phase::Body(matcher) if matcher.is_stopped() => {
                self.phase = Phase::Closing(self.calls.closing.clone().into());
            }
            Phase::Closing(rest) if rest.is_empty() => self.phase = Phase::Between { has_space: false },
            _ => {}
        }
        Ok(())
    }

    /// The rest of the opener that begins with this token.
    fn opener_from(&self, token: Token) -> Option<VecDeque<Token>> {
        self.calls.openers.iter().find_map(|(_, tokens)| Some(tokens.strip_prefix(&[token])?.to_vec().into()))
    }

    /// A call begins if an opener ends after the `known` bytes of the text, and what is left fits a body.
    fn after_text(&self, trie: &TokTrie, text: &[u8], known: usize) -> Phase {
        let openers = self.calls.openers.iter().map(|(opener, _)| opener.as_bytes());
        for end in known + 1..=text.len() {
            if openers.clone().any(|opener| text[..end].ends_with(opener)) {
                let mut matcher = self.unused.deep_clone();
                if matcher.consume_tokens(&trie.greedy_tokenize(&text[end..])).is_ok() {
                    return Phase::Body(matcher.into());
                }
            }
        }
        let longest = openers.map(<[u8]>::len).max().unwrap_or(0);
        Phase::Text(text[text.len().saturating_sub(longest)..].into())
    }
}
