//! Finds where the end of a text has been seen before.

use std::collections::VecDeque;

use crate::shared::job::{Scope, Token};

/// A longer match is no better evidence.
const LONGEST_MATCH: usize = 32;
/// The tokens of earlier replies that are searched at each step.
const REMEMBERED: usize = 1 << 15;

/// The longest end of `text` that `corpus` has, and goes on from: its length, and what follows it
/// there. Of equal ones, the last.
pub(super) fn continuation<'a>(text: &[Token], corpus: &'a [Token]) -> Option<(usize, &'a [Token])> {
    let last = text.last()?;
    let mut best = None;
    for end in (1..corpus.len()).rev().filter(|&end| corpus[end - 1] == *last) {
        let backwards = text.iter().rev().zip(corpus[..end].iter().rev()).take(LONGEST_MATCH);
        let length = backwards.take_while(|(one, other)| one == other).count();
        if best.is_none_or(|(longest, _)| length > longest) {
            best = Some((length, &corpus[end..]));
        }
        if length == LONGEST_MATCH {
            break;
        }
    }
    best
}

/// The engine's last replies, the oldest first.
#[derive(Default)]
pub(super) struct Replies(VecDeque<(Scope, Vec<Token>)>);

impl Replies {
    pub(super) fn push(&mut self, scope: Scope, reply: Vec<Token>) {
        // One token has nothing that follows it.
        self.0.extend((reply.len() > 1).then_some((scope, reply)));
        let mut held: usize = self.0.iter().map(|(_, reply)| reply.len()).sum();
        while let Some((_, oldest)) = self.0.pop_front_if(|_| held > REMEMBERED) {
            held -= oldest.len();
        }
    }

    pub(super) fn of(&self, scope: Scope) -> impl Iterator<Item = &[Token]> {
        self.0.iter().filter(move |(own, _)| *own == scope).map(|(_, reply)| &reply[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_match_wins_then_the_latest_and_none_that_ends_the_corpus() {
        let corpus = [1, 2, 3, 9, 2, 4, 2, 5, 1, 2];
        assert_eq!(continuation(&[1, 2], &corpus), Some((2, &corpus[2..])));
        assert_eq!(continuation(&[7, 2], &corpus), Some((1, &corpus[7..])));
        assert_eq!(continuation(&[7], &corpus), None);
    }
}
