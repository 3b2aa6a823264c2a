//! Turns a grammar in GBNF into one in llguidance's Lark that allows the same texts.
//!
//! llguidance cuts text into lexemes greedily, and GBNF has no lexemes: with `"a"+ "ab"` as two of them, no
//! text would ever be whole. So either the whole grammar is one lexeme, or each character is.

mod read;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt::Write};

use anyhow::{Result, ensure};

use self::read::{Atom, Rule, Term, read};
use super::matcher::check;
use crate::shared::job::{Guide, Token};

/// llguidance compiles a rule within the first rule that names it, on its stack.
const LONGEST_CHAIN: usize = 1000;
/// llguidance numbers its symbols in 16 bits, and a rule takes several.
const MOST_RULES: usize = 20_000;

#[derive(Clone, Copy, PartialEq)]
enum Lexemes {
    /// This is far quicker, but no rule may be recursive or name a token.
    Whole,
    Characters,
}

/// `find_token` is given what is written as `<think>` or `<[7]>`.
pub(crate) fn guide_of_gbnf(text: &str, find_token: &dyn Fn(&str) -> Option<Token>) -> Result<Guide> {
    let rules = read(text, find_token)?;
    ensure!(rules.len() <= MOST_RULES, "it has over {MOST_RULES} rules and groups");
    if is_regular(&rules)? {
        let guide = Guide::Lark(write(&rules, Lexemes::Whole, |id| id));
        if check(&guide).is_ok() {
            return Ok(guide);
        }
    }
    // The check has a small vocabulary of its own.
    check(&Guide::Lark(write(&rules, Lexemes::Characters, |_| 0)))?;
    Ok(Guide::Lark(write(&rules, Lexemes::Characters, |id| id)))
}

/// Whether the root leads to no recursion and to no token.
fn is_regular(rules: &[Rule]) -> Result<bool> {
    let mut is_regular = true;
    let mut is_seen = vec![false; rules.len()];
    let mut is_done = vec![false; rules.len()];
    let mut chain = vec![(0, rules[0].iter().flatten())];
    is_seen[0] = true;
    while let Some((rule, terms)) = chain.last_mut() {
        match terms.next().map(|term| &term.atom) {
            Some(&Atom::Rule(next)) if is_seen[next] => is_regular &= is_done[next],
            Some(&Atom::Rule(next)) => {
                ensure!(
                    chain.len() < LONGEST_CHAIN,
                    "its rules lead over {LONGEST_CHAIN} deep into each other"
                );
                is_seen[next] = true;
                chain.push((next, rules[next].iter().flatten()));
            }
            Some(Atom::Token { .. }) => is_regular = false,
            Some(Atom::Text(_) | Atom::Character { .. }) => {}
            None => {
                is_done[*rule] = true;
                chain.pop();
            }
        }
    }
    Ok(is_regular)
}

fn write(rules: &[Rule], lexemes: Lexemes, token: fn(Token) -> Token) -> String {
    let mut writer = Writer { lexemes, token, shared: BTreeMap::new() };
    let mut lark = format!("start: {}\n", writer.name(0));
    for (number, rule) in rules.iter().enumerate() {
        let alternatives = Vec::from_iter(rule.iter().map(|terms| writer.sequence(terms)));
        _ = writeln!(lark, "{}: {}", writer.name(number), alternatives.join(" | "));
    }
    for (lexeme, number) in writer.shared {
        _ = writeln!(lark, "c{number}: {lexeme}");
    }
    lark
}

struct Writer {
    lexemes: Lexemes,
    /// Gives the number that is written for a token.
    token: fn(Token) -> Token,
    /// The lexemes of one character. Each has a rule, or else every use of it would take a symbol.
    shared: BTreeMap<String, usize>,
}

impl Writer {
    /// In Lark, a name in capitals is that of a lexeme.
    fn name(&self, rule: usize) -> String {
        if self.lexemes == Lexemes::Whole { format!("R{rule}") } else { format!("r{rule}") }
    }

    fn sequence(&mut self, terms: &[Term]) -> String {
        if terms.is_empty() {
            return quoted("");
        }
        Vec::from_iter(terms.iter().map(|term| self.term(term))).join(" ")
    }

    fn term(&mut self, Term { atom, repetitions }: &Term) -> String {
        let atom = self.atom(atom);
        match repetitions {
            None => atom,
            Some((_, Some(0))) => quoted(""),
            Some((least, None)) => format!("({atom}){{{least},}}"),
            Some((least, Some(most))) => format!("({atom}){{{least},{most}}}"),
        }
    }

    fn atom(&mut self, atom: &Atom) -> String {
        match atom {
            Atom::Text(text) if self.lexemes == Lexemes::Whole || text.is_empty() => quoted(text),
            Atom::Text(text) => {
                Vec::from_iter(text.chars().map(|one| self.character(quoted(&one.to_string())))).join(" ")
            }
            Atom::Character { ranges, .. } if ranges.is_empty() => self.character("/(?s:.)/".into()),
            Atom::Character { ranges, is_negated } => {
                let mut class = String::from(if *is_negated { "/[^" } else { "/[" });
                for range in ranges {
                    let [first, last] = [range.start(), range.end()].map(|&end| u32::from(end));
                    _ = write!(class, "\\x{{{first:x}}}-\\x{{{last:x}}}");
                }
                self.character(class + "]/")
            }
            Atom::Token { id, is_negated: false } => format!("<[{}]>", (self.token)(*id)),
            Atom::Token { id, is_negated: true } => format!("<[^{}]>", (self.token)(*id)),
            Atom::Rule(number) => self.name(*number),
        }
    }

    fn character(&mut self, lexeme: String) -> String {
        if self.lexemes == Lexemes::Whole {
            return lexeme;
        }
        let next = self.shared.len();
        format!("c{}", self.shared.entry(lexeme).or_insert(next))
    }
}

/// Lark's strings are JSON's, but cannot hold the character DEL as it is.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\x7f', "\\u007f")
}
