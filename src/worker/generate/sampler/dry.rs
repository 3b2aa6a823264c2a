//! DRY, which lowers the logit of a token by how long a repetition it would extend.

use std::collections::BTreeMap;

use crate::shared::job::{Dry, Token, is_stand_in};

/// A longer repetition counts as this long. Its penalty is beyond any logit by then.
const LONGEST: usize = 64;

pub(super) struct Repetitions {
    settings: Dry,
    history: Vec<Token>,
}

impl Repetitions {
    pub(super) fn new(settings: Dry, prompt: &[Token]) -> Self {
        Self { settings, history: prompt.into() }
    }

    pub(super) fn accept(&mut self, token: Token) {
        self.history.push(token);
    }

    /// `piece` gives a token's text.
    pub(super) fn penalties(&self, piece: impl Fn(Token) -> Vec<u8>) -> Vec<(Token, f32)> {
        let Dry { multiplier, base, allowed_length, window, ref breakers } = self.settings;
        let is_breaker = |token: Token| {
            is_stand_in(token) || {
                let text = String::from_utf8_lossy(&piece(token)).into_owned();
                breakers.iter().any(|breaker| text.contains(breaker))
            }
        };
        let history = &self.history[self.history.len().saturating_sub(window)..];
        let ending =
            Vec::from_iter(history.iter().rev().take(LONGEST).take_while(|&&token| !is_breaker(token)));
        let mut lengths = BTreeMap::new();
        for (at, &next) in history.iter().enumerate() {
            let length =
                history[..at].iter().rev().zip(&ending).take_while(|(one, other)| one == *other).count();
            if length >= allowed_length.max(1) {
                lengths.entry(next).and_modify(|longest| *longest = length.max(*longest)).or_insert(length);
            }
        }
        let penalty = |length: usize| (multiplier * base.powi((length - allowed_length) as i32)).min(1e9);
        let penalised = lengths.into_iter().filter(|&(token, _)| !is_breaker(token));
        penalised.map(|(token, length)| (token, penalty(length))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_penalty_grows_with_the_repetition_which_a_breaker_ends() {
        let penalties = |breaker: &str| {
            let settings = Dry {
                multiplier: 1.0,
                base: 2.0,
                allowed_length: 2,
                window: 99,
                breakers: vec![breaker.into()],
            };
            Repetitions::new(settings, &[0, 1, 2, 3, 1, 2, 4, 2, 5, 0, 1, 2])
                .penalties(|token| token.to_string().into())
        };
        assert_eq!(penalties("none"), [(3, 2.0), (4, 1.0)]);
        assert_eq!(penalties("0"), [(3, 1.0), (4, 1.0)]);
        assert_eq!(penalties("1"), []);
    }
}
