//! Drafts for one reply without a model, from forced text, text seen before and recycled logits. Each guess
//! is scored against what the reply goes on with, whether or not it was worth a place in the step.

use std::collections::{HashMap, VecDeque};

use super::{
    lookup::{self, Replies},
    rate::Rate,
    recycling::Successors,
};
use crate::{
    shared::job::{GenerateJob, Scope, Speculation, Token, is_stand_in},
    worker::llama::Ngrams,
};

/// Why a token is guessed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Evidence {
    /// The rule leaves no other text, though the model may cut it into other tokens.
    Forced,
    /// The last token of forced text, which the model may join to what follows.
    LastForced,
    /// It has followed the same tokens before: their number, as a place in [`MATCHES`].
    Seen(usize),
    /// The model has expected it after the last token: how surely, in tenths.
    Recycled(u8),
}

/// Lengths of a match, each with the chance that is believed at first of a match up to that long.
const MATCHES: [(usize, f32); 7] =
    [(1, 0.15), (2, 0.3), (3, 0.45), (4, 0.55), (6, 0.7), (12, 0.8), (usize::MAX, 0.9)];
/// What the length of a match is taken to be where llama.cpp does not tell, and what a reply that
/// has kept to its prediction from the start is credited with.
const STRONG_MATCH: usize = 6;
/// A match up to this long tells less than recycled logits do.
const WEAK_MATCH: usize = 1;

impl Evidence {
    fn seen(length: usize) -> Self {
        Self::Seen(MATCHES.partition_point(|&(longest, _)| longest < length))
    }

    fn recycled(sureness: f32) -> Self {
        Self::Recycled((10.0 * sureness) as u8)
    }

    fn belief(self) -> f32 {
        match self {
            Self::Forced => 0.95,
            Self::LastForced => 0.5,
            Self::Seen(place) => MATCHES[place].1,
            Self::Recycled(tenths) => 0.05 + 0.08 * f32::from(tenths),
        }
    }
}

pub(super) struct LookupDrafter {
    pub settings: Speculation,
    pub scope: Scope,
    pub reply: Vec<Token>,
    ngrams: Option<Ngrams>,
    rates: HashMap<Evidence, Rate>,
    /// What is left of the last guess.
    guess: VecDeque<(Token, Evidence)>,
}

impl LookupDrafter {
    pub(super) fn new(job: &GenerateJob) -> Option<Self> {
        let settings = job.speculation.clone()?;
        let types = Some(&settings.sources.ngrams).filter(|types| !types.is_empty());
        let ngrams = types.and_then(|types| Ngrams::new(types, &job.prompt).ok());
        Some(Self {
            settings,
            scope: job.scope,
            reply: Vec::new(),
            ngrams,
            rates: HashMap::new(),
            guess: VecDeque::new(),
        })
    }

    pub(super) fn observe(&mut self, token: Token) {
        self.reply.push(token);
        if let Some((guessed, evidence)) = self.guess.pop_front() {
            self.rates.entry(evidence).or_default().observe(guessed == token);
            if guessed != token {
                self.guess.clear();
            }
        }
    }

    /// Guesses up to `most` tokens after these. Gives each one's chance, if those before it are right.
    pub(super) fn guess(
        &mut self,
        tokens: &[Token],
        forced: Vec<Token>,
        replies: &Replies,
        successors: &Successors,
        most: usize,
    ) -> Vec<f32> {
        self.guess = if forced.is_empty() {
            let (length, seen) = self.look_up(tokens, replies, most).unwrap_or_default();
            let seen = seen.into_iter().take_while(|&token| !is_stand_in(token));
            let seen = VecDeque::from_iter(seen.zip((length..).map(Evidence::seen)));
            let last = tokens.last().filter(|_| self.settings.sources.auto && length <= WEAK_MATCH);
            let recycled = last.into_iter().flat_map(|&last| successors.chain(self.scope, last)).take(most);
            let recycled =
                VecDeque::from_iter(recycled.map(|(token, sureness)| (token, Evidence::recycled(sureness))));
            if recycled.is_empty() { seen } else { recycled }
        } else {
            let evidence = |left| if left == 0 { Evidence::LastForced } else { Evidence::Forced };
            forced.iter().copied().zip((0..forced.len()).rev().map(evidence)).take(most).collect()
        };
        let chance = |evidence: &Evidence| {
            self.rates.get(evidence).copied().unwrap_or_default().chance(evidence.belief())
        };
        let chances = self.guess.iter().map(|(_, evidence)| chance(evidence));
        chances.take_while(|&chance| chance >= self.settings.draft_p_min).collect()
    }

    /// The beginning of the last guess.
    pub(super) fn draft(&self, length: usize) -> Vec<Token> {
        self.guess.iter().take(length).map(|&(token, _)| token).collect()
    }

    /// The length of the best match, and what follows it.
    fn look_up(&mut self, tokens: &[Token], replies: &Replies, most: usize) -> Option<(usize, Vec<Token>)> {
        let Speculation { sources, prediction, .. } = &self.settings;
        if let Some(rest) = prediction.strip_prefix(&self.reply[..]).filter(|rest| !rest.is_empty()) {
            return Some((self.reply.len() + STRONG_MATCH, rest[..most.min(rest.len())].into()));
        }
        let named =
            self.ngrams.as_mut().map(|ngrams| ngrams.draft(tokens, most)).filter(|draft| !draft.is_empty());
        let corpora =
            replies.of(self.scope).chain([tokens]).filter(|_| sources.auto).chain([&prediction[..]]);
        let matches = corpora.filter_map(|corpus| lookup::continuation(tokens, corpus));
        let own = || {
            matches
                .max_by_key(|&(length, _)| length)
                .map(|(length, rest)| (length, rest[..most.min(rest.len())].into()))
        };
        named.map(|draft| (STRONG_MATCH, draft)).or_else(own)
    }
}
