//! Token Recycling (arXiv 2408.08696): what the model expected after a token is a guess at what follows it
//! next time. Every row of logits teaches this, those of drafts that went wrong too.
//!
//! The paper drafts a tree. A draft here is one branch, because a CPU pays for every token that it checks.

use std::collections::HashMap;

use crate::{
    shared::job::{Scope, Token},
    worker::generate::sampler::highest,
};

/// The successors that are kept of each token.
const KEPT: usize = 6;
/// A token's newest row counts for at least this much of all its rows.
const LEAST_WEIGHT: f32 = 1.0 / 16.0;
/// With more tokens than this, of all scopes together, it begins anew.
const MOST_TOKENS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Successors(HashMap<(Scope, Token), Expected>);

#[derive(Default)]
struct Expected {
    rows: f32,
    /// Each with its mean probability, the likeliest first.
    tokens: Vec<(Token, f32)>,
}

impl Successors {
    /// Takes in the logits that followed a token.
    pub(super) fn learn(&mut self, scope: Scope, token: Token, logits: &[f32]) {
        if self.0.len() == MOST_TOKENS {
            self.0.clear();
        }
        let best = highest(logits, KEPT);
        let Some(&(_, top)) = best.first().filter(|(_, top)| top.is_finite()) else { return };
        let total: f32 = best.iter().map(|(_, logit)| (logit - top).exp()).sum();
        let Expected { rows, tokens } = self.0.entry((scope, token)).or_default();
        *rows += 1.0;
        let weight = rows.recip().max(LEAST_WEIGHT);
        tokens.iter_mut().for_each(|(_, mean)| *mean *= 1.0 - weight);
        for (next, logit) in best {
            let added = weight * (logit - top).exp() / total;
            match tokens.iter_mut().find(|(known, _)| *known == next) {
                Some((_, mean)) => *mean += added,
                None => tokens.push((next, added)),
            }
        }
        tokens.sort_by(|a, b| b.1.total_cmp(&a.1));
        tokens.truncate(KEPT);
    }

    /// The likeliest token after this one, and so on. Each comes with how sure that is, from 0 to 1.
    pub(super) fn chain(&self, scope: Scope, mut last: Token) -> impl Iterator<Item = (Token, f32)> {
        std::iter::from_fn(move || {
            let Expected { rows, tokens } = self.0.get(&(scope, last))?;
            let &(next, mean) = tokens.first()?;
            last = next;
            // One row says little of other contexts.
            Some((next, mean * rows / (rows + 1.0)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_successor_is_the_likeliest_over_all_rows_and_no_other_scope_has_it() {
        let scope = Scope::default();
        let mut successors = Successors::default();
        // Token 2 is never the best, but always close.
        for probabilities in [[0.5, 0.05, 0.45], [0.05, 0.5, 0.45]] {
            successors.learn(scope, 1, &probabilities.map(f32::ln));
        }
        successors.learn(scope, 2, &[9.0, 0.0, 0.0]);
        successors.learn(scope, 0, &[f32::NAN; 3]);
        let chain = Vec::from_iter(successors.chain(scope, 1));
        assert!(matches!(chain[..], [(2, 0.29..0.31), (0, 0.49..0.51)]), "{chain:?}");
        assert_eq!(successors.chain(scope.within(b"other"), 1).count(), 0);
    }
}
