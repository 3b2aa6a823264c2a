//! Holds one reply to its constraint: first the forced prefix, then the schema or the grammar.

mod generic_calls;
mod guide;

use std::{collections::VecDeque, sync::OnceLock};

use anyhow::{Context, Result, anyhow};
use llguidance::{
    Matcher,
    toktrie::{TokEnv, TokTrie},
};

use self::generic_calls::CallsState;
use crate::{
    shared::job::{Constraint, ForcedPrefix, Rule, Token},
    worker::{
        llama::{GgufModel, Grammar},
        schema::{Matchers, token_trie},
    },
};

/// The bytes of a grammar's text that are looked ahead at.
const LONGEST_FORCED: usize = 128;

/// Compiles constraints for one model.
pub(super) struct ConstraintCompiler {
    model: &'static GgufModel,
    /// These are slow to make, so they are made when they are first needed.
    tables: OnceLock<Result<(TokEnv, Matchers)>>,
}

impl ConstraintCompiler {
    pub(super) fn new(model: &'static GgufModel) -> Self {
        Self { model, tables: OnceLock::new() }
    }

    pub(super) fn compile(&self, constraint: Constraint, end_tokens: &[Token]) -> Result<ConstraintState> {
        let is_lazy = match &constraint.rule {
            Rule::Free | Rule::GenericCalls(_) => true,
            Rule::Guided(_) => false,
            Rule::Grammar(gbnf) => !gbnf.triggers.is_empty(),
        };
        let is_single = matches!(&constraint.rule, Rule::Grammar(gbnf) if gbnf.is_single);
        let tables = self.tables.get_or_init(|| {
            let tokens = token_trie(self.model, end_tokens)?;
            Matchers::new(&tokens).map(|matchers| (tokens, matchers))
        });
        let (tokens, matchers) = tables.as_ref().map_err(|error| anyhow!("{error}"))?;
        let matcher = match constraint.rule {
            Rule::Free => RuleMatcher::Free,
            Rule::Grammar(gbnf) => RuleMatcher::Grammar(Grammar::new(self.model, &gbnf)?),
            Rule::Guided(guide) => RuleMatcher::Guided(matchers.compile(&guide)?.into()),
            Rule::GenericCalls(calls) => {
                let body = matchers.compile(&calls.body)?;
                RuleMatcher::Calls(CallsState::new(calls, body).into())
            }
        };
        let calls = constraint.calls.map(|calls| self.compile(*calls, end_tokens)).transpose()?;
        Ok(ConstraintState {
            calls: calls.map(Box::new),
            prefix: constraint.prefix.into(),
            matcher,
            tokens: tokens.clone(),
            is_lazy,
            is_single,
            has_begun_call: false,
            seen: Vec::new(),
            reasoning_tokens: 0,
        })
    }
}

enum RuleMatcher {
    Free,
    Guided(Box<Matcher>),
    Calls(Box<CallsState>),
    Grammar(Grammar<'static>),
}

/// How far one reply has come through its constraint.
pub(super) struct ConstraintState {
    prefix: VecDeque<ForcedPrefix>,
    matcher: RuleMatcher,
    tokens: TokEnv,
    /// What takes over if the model, left to itself, opens its answer as a call.
    calls: Option<Box<ConstraintState>>,
    /// Whether the grammar binds only from where a call begins.
    is_lazy: bool,
    /// Whether the reply ends as soon as one call is whole.
    is_single: bool,
    /// Whether a call has begun: the grammar has forbidden the reply to end.
    has_begun_call: bool,
    /// The text of the reasoning that the prefix has reached.
    seen: Vec<u8>,
    reasoning_tokens: usize,
}

impl ConstraintState {
    /// Has `pick` choose the next token from what is allowed. `None` if no logit is a number.
    pub(super) fn choose(
        &mut self,
        logits: &mut [f32],
        end_tokens: &[Token],
        mut pick: impl FnMut(&[f32]) -> Option<Token>,
    ) -> Result<Option<Token>> {
        let Some(free_choice) = pick(logits) else { return Ok(None) };
        if let Some(calls) = self.calls.take_if(|_| self.prefix.is_empty())
            && calls.prefix.front() == Some(&ForcedPrefix::Forced(free_choice))
        {
            *self = *calls;
        }
        match (self.prefix.front(), &mut self.matcher) {
            (Some(&ForcedPrefix::Forced(token)), _) => return Ok(Some(token)),
            // Nothing has to follow this reasoning.
            (Some(_), _) if self.is_lazy && self.prefix.len() == 1 => return Ok(Some(free_choice)),
            (Some(_), _) if !end_tokens.contains(&free_choice) => return Ok(Some(free_choice)),
            (Some(_), _) => ban(logits, end_tokens),
            (None, RuleMatcher::Grammar(grammar)) => {
                // llama.cpp's grammar knows the first end token, and may take a later one for text.
                let may_end = end_tokens.first().is_some_and(|&end| grammar.allows(end));
                if self.is_single && may_end && self.has_begun_call {
                    return Ok(Some(end_tokens[0]));
                }
                self.has_begun_call |= !may_end;
                let is_allowed =
                    if end_tokens.contains(&free_choice) { may_end } else { grammar.allows(free_choice) };
                if is_allowed {
                    return Ok(Some(free_choice));
                }
                grammar.restrict(logits);
                if !may_end {
                    ban(logits, end_tokens);
                }
            }
            (None, RuleMatcher::Free) => return Ok(Some(free_choice)),
            (None, RuleMatcher::Guided(matcher)) => {
                if let Some(token) = guide::choose(matcher, self.tokens.tok_trie(), free_choice, logits)? {
                    return Ok(Some(token));
                }
            }
            (None, RuleMatcher::Calls(calls)) => {
                if let Some(token) =
                    calls.choose(self.tokens.tok_trie(), free_choice, logits, end_tokens[0])?
                {
                    return Ok(Some(token));
                }
            }
        }
        pick(logits).map(Some).context("it allows none of the model's tokens here")
    }

    /// Whether a call has begun and is not yet whole, where the reply is otherwise free.
    pub(super) fn is_in_call(&mut self, end_tokens: &[Token]) -> bool {
        match &mut self.matcher {
            RuleMatcher::Grammar(grammar) if self.is_lazy => {
                end_tokens.first().is_some_and(|&end| !grammar.allows(end))
            }
            RuleMatcher::Calls(calls) => calls.has_begun_call(),
            _ => false,
        }
    }

    /// The tokens that the reply is likely to go on with, because it has no other text to choose.
    pub(super) fn forced(&mut self) -> Vec<Token> {
        let trie = self.tokens.tok_trie();
        match &mut self.matcher {
            _ if !self.prefix.is_empty() => {
                let forced = |prefix: &ForcedPrefix| {
                    if let ForcedPrefix::Forced(token) = *prefix { Some(token) } else { None }
                };
                self.prefix.iter().map_while(forced).collect()
            }
            RuleMatcher::Free => Vec::new(),
            RuleMatcher::Guided(matcher) => guide::forced(matcher, trie),
            RuleMatcher::Calls(calls) => calls.forced(trie),
            RuleMatcher::Grammar(grammar) => {
                let bytes = (0..TokTrie::SPECIAL_TOKEN_MARKER).filter_map(|byte| trie.token_id(&[byte]));
                let text =
                    trie.decode_raw(&spell_out(grammar, &Vec::from_iter(bytes.map(|token| token as Token))));
                trie.greedy_tokenize(&text).into_iter().map(|token| token as Token).collect()
            }
        }
    }

    /// Advances past a sampled token, which is not an end token. `piece` is its text.
    pub(super) fn accept(&mut self, token: Token, piece: &[u8]) -> Result<()> {
        let is_matched = match self.prefix.front() {
            None => true,
            Some(ForcedPrefix::Forced(_)) => self.prefix.pop_front().is_some() && self.is_lazy,
            Some(ForcedPrefix::Reasoning { start, ends, budget }) => {
                let has_ended = |end: &String| {
                    let recent = &self.seen[self.seen.len().saturating_sub(end.len())..];
                    [recent, piece].concat().windows(end.len().max(1)).any(|text| text == end.as_bytes())
                };
                let has_ended = ends.iter().any(has_ended);
                self.seen.extend(piece);
                self.reasoning_tokens += 1;
                let seen = self.seen.trim_ascii_start();
                let has_begun = seen.starts_with(start.as_bytes());
                if has_ended || !has_begun && !start.as_bytes().starts_with(seen) {
                    self.prefix.pop_front();
                } else if let Some((_, end)) =
                    budget.clone().filter(|(most, _)| has_begun && self.reasoning_tokens >= *most)
                {
                    self.prefix.pop_front();
                    end.into_iter()
                        .rev()
                        .for_each(|token| self.prefix.push_front(ForcedPrefix::Forced(token)));
                }
                // The tag that ends reasoning may be the one that begins a call.
                self.is_lazy && (has_ended || !has_begun)
            }
        };
        match &mut self.matcher {
            _ if !is_matched => Ok(()),
            RuleMatcher::Grammar(grammar) => Ok(grammar.accept(token)?),
            RuleMatcher::Free => Ok(()),
            RuleMatcher::Guided(matcher) => matcher.consume_token(token as u32),
            RuleMatcher::Calls(calls) => calls.accept(self.tokens.tok_trie(), token, piece),
        }
    }
}

/// Follows a copy of the grammar, a byte's token at a time, for as long as it has no choice.
fn spell_out(grammar: &mut Grammar, bytes: &[Token]) -> Vec<u32> {
    let Some(mut copy) = grammar.sole_choice(bytes).and_then(|_| grammar.fork()) else { return Vec::new() };
    let next = || copy.sole_choice(bytes).filter(|&byte| copy.accept(byte).is_ok());
    std::iter::from_fn(next).take(LONGEST_FORCED).map(|byte| byte as u32).collect()
}

fn ban(logits: &mut [f32], tokens: &[Token]) {
    for &token in tokens {
        logits[token as usize] = f32::NEG_INFINITY;
    }
}
