//! Holds one reply to its guide: first the lead, then the schema or the grammar.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use llguidance::{Matcher, toktrie::SimpleVob};

use crate::{
    chat::Schemas,
    llama::{Grammar, Model},
    protocol::{Guide, Lead, Rule, Token},
};

/// What guides are compiled with.
pub(super) struct Guides {
    model: &'static Model,
    /// Made for the first schema.
    schemas: Option<Schemas>,
}

impl Guides {
    pub(super) fn new(model: &'static Model) -> Self {
        Self { model, schemas: None }
    }

    pub(super) fn compile(&mut self, guide: Guide, end_tokens: &[Token]) -> Result<Guidance> {
        let is_lazy = matches!(&guide.rule, Rule::Grammar(gbnf) if !gbnf.triggers.is_empty());
        let is_single = matches!(&guide.rule, Rule::Grammar(gbnf) if gbnf.is_single);
        let judge = match (&guide.rule, &mut self.schemas) {
            (Rule::Grammar(gbnf), _) => Judge::Grammar(Grammar::new(self.model, gbnf)?),
            (Rule::Schema(schema), Some(schemas)) => Judge::Schema(schemas.compile(schema)?.into()),
            (Rule::Schema(schema), none) => {
                Judge::Schema(none.insert(Schemas::new(self.model, end_tokens)?).compile(schema)?.into())
            }
        };
        let calls = guide.calls.map(|calls| self.compile(*calls, end_tokens)).transpose()?;
        Ok(Guidance {
            calls: calls.map(Box::new),
            lead: guide.lead.into(),
            judge,
            is_lazy,
            is_single,
            is_within: false,
            seen: Vec::new(),
        })
    }
}

enum Judge {
    Schema(Box<Matcher>),
    Grammar(Grammar<'static>),
}

pub(super) struct Guidance {
    lead: VecDeque<Lead>,
    judge: Judge,
    /// What takes over if the model, left to itself, opens its answer as a call.
    calls: Option<Box<Guidance>>,
    is_lazy: bool,
    is_single: bool,
    /// Whether a single call has begun: the grammar has forbidden the reply to end.
    is_within: bool,
    /// The text of the reasoning that the lead is at.
    seen: Vec<u8>,
}

impl Guidance {
    /// Has `pick` choose the next token from what is allowed. `None` if no logit is a number.
    pub(super) fn choose(
        &mut self,
        logits: &mut [f32],
        end_tokens: &[Token],
        mut pick: impl FnMut(&[f32]) -> Option<Token>,
    ) -> Result<Option<Token>> {
        let Some(free_choice) = pick(logits) else { return Ok(None) };
        if let Some(calls) = self.calls.take_if(|_| self.lead.is_empty())
            && calls.lead.front() == Some(&Lead::Forced(free_choice))
        {
            *self = *calls;
        }
        match (self.lead.front(), &mut self.judge) {
            (Some(&Lead::Forced(token)), _) => return Ok(Some(token)),
            // Nothing has to follow this reasoning.
            (Some(_), _) if self.is_lazy && self.lead.len() == 1 => return Ok(Some(free_choice)),
            (Some(_), _) if !end_tokens.contains(&free_choice) => return Ok(Some(free_choice)),
            (Some(_), _) => end_tokens.iter().for_each(|&token| logits[token as usize] = f32::NEG_INFINITY),
            (None, Judge::Grammar(grammar)) => {
                if let Some(&end) = end_tokens.first().filter(|_| self.is_single) {
                    let may_end = grammar.allows(end);
                    if may_end && self.is_within {
                        return Ok(Some(end));
                    }
                    self.is_within |= !may_end;
                }
                if grammar.allows(free_choice) {
                    return Ok(Some(free_choice));
                }
                grammar.restrict(logits);
            }
            (None, Judge::Schema(matcher)) => {
                if !matcher.is_stopped() && matcher.validate_tokens(&[free_choice as u32])? == 1 {
                    return Ok(Some(free_choice));
                }
                restrict(logits, &matcher.compute_mask_or_eos()?);
            }
        }
        pick(logits).map(Some).context("it allows none of the model's tokens here")
    }

    /// For any token but an end token. `piece` is its text.
    pub(super) fn accept(&mut self, token: Token, piece: &[u8]) -> Result<()> {
        let is_judged = match self.lead.front() {
            None => true,
            Some(Lead::Forced(_)) => self.lead.pop_front().is_some() && self.is_lazy,
            Some(Lead::Reasoning { start, ends }) => {
                let has_ended = |end: &String| {
                    let recent = &self.seen[self.seen.len().saturating_sub(end.len())..];
                    [recent, piece].concat().windows(end.len().max(1)).any(|text| text == end.as_bytes())
                };
                let has_ended = ends.iter().any(has_ended);
                self.seen.extend(piece);
                let seen = self.seen.trim_ascii_start();
                let has_begun = seen.starts_with(start.as_bytes());
                if has_ended || !has_begun && !start.as_bytes().starts_with(seen) {
                    self.lead.pop_front();
                }
                // The tag that ends reasoning may be the one that begins a call.
                self.is_lazy && (has_ended || !has_begun)
            }
        };
        match &mut self.judge {
            _ if !is_judged => Ok(()),
            Judge::Grammar(grammar) => Ok(grammar.accept(token)?),
            Judge::Schema(matcher) => matcher.consume_token(token as u32),
        }
    }
}

fn restrict(logits: &mut [f32], allowed: &SimpleVob) {
    for (token, logit) in (0..).zip(logits) {
        if !allowed.is_allowed(token) {
            *logit = f32::NEG_INFINITY;
        }
    }
}
